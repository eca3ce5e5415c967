import numpy as np
from PIL import Image

import toys
from tests.support import Foreign, Noisy, generator_states, one_batch, plain


def test_the_guides_shapes():
    features = np.random.random(size=(100, 1, 5))
    target = np.prod(features, axis=-1)
    assert repr(toys.shape(features)) == "((5,),)"
    assert repr(toys.shape(target)) == "((),)"
    assert repr(toys.shape(toys.zip(features, target))) == "((5,), ())"
    assert toys.shape(np.zeros((100, 5))) == ((),) * 5


def test_shapes_that_vary():
    assert toys.shape(toys.columns([[1] * 50] * 2967 + [[1]] * 33, range(3000))) == ((None,), ())
    assert toys.shape([(np.zeros((2, 3)),), (np.zeros((4, 3)),)]) == ((None, 3),)
    assert toys.shape([(1, 2), (np.zeros(2), 2)]) == (None, ())
    assert toys.shape([(1,), (1, 2)]) is None
    assert toys.shape(toys.zip([(1,), (1, 2)], [(1, 2), (1,)])) == ((), (), ())
    assert toys.shape(toys.columns([[1], [2, 3], [4]])[::2]) == ((1,),)


def test_empty_shapes():
    assert toys.shape([]) is None and toys.shape(toys.columns([], [])) is None
    assert toys.shape(toys.columns(np.zeros((0, 3)), np.zeros(0))) == ((3,), ())
    assert toys.arrays(toys.columns(np.zeros((0, 3))))[0].shape == (0, 3)


def test_shape_samples_and_leaves_generators_alone():
    source = Foreign(range(1000))
    assert toys.shape(toys.zip(source, np.zeros(1000)), sample=5) == ((), ())
    assert len(source.asked) == 5
    before = generator_states()
    assert toys.shape(Noisy(range(3))) == ((), ()) and toys.names(Noisy([0])) == (None, None)
    assert generator_states() == before


def test_images():
    pixels = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8)
    ds = Foreign([(Image.fromarray(image), k) for k, image in enumerate(pixels)])
    assert toys.shape(ds) == ((32, 32, 3), ())
    assert one_batch(ds) == plain(toys.arrays(ds)) == [pixels.tolist(), [0, 1, 2, 3]]
    assert toys.shape(toys.flatten(ds)) == ((3072,), ())
