"""Real runs under the frameworks that rebuild loaders, in one process."""

from itertools import chain, islice

import numpy as np
import pytest
import torch
from accelerate import Accelerator, skip_first_batches
from lightning.pytorch.callbacks import ModelCheckpoint
from skorch import NeuralNetClassifier
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from torchdata.stateful_dataloader import StatefulDataLoader
from transformers import Trainer, TrainingArguments

import toys
from tests.scripts.frameworks import OPTIONS, Recorder, make, noted, trainer
from tests.support import plain

pytestmark = pytest.mark.filterwarnings("ignore")
PAIRS = TensorDataset(torch.arange(10), torch.arange(10.0))


def epochs(loader):
    return [list(map(noted, loader)) for _ in range(2)]


def test_lightning_trains_as_on_a_stock_loader():
    runs = []
    for loader in (DataLoader, toys.batches):
        torch.manual_seed(0)
        trainer().fit(module := Recorder(), loader(PAIRS, 4, shuffle=True))
        runs.append(module.epochs)
    assert runs[0] == runs[1]


@pytest.mark.parametrize("name", [name for name in OPTIONS if name != "shard"])
def test_lightning_predicts_every_row(name):
    rebuilt = trainer()
    assert sorted(chain(*rebuilt.predict(Recorder(), make(name)))) == list(range(24))
    assert rebuilt.predict_dataloaders.threads == OPTIONS[name].get("threads", 0)


@pytest.mark.parametrize("step", [2, 6, 8])
def test_lightning_resumes_exactly(step, tmp_path):
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    trainer(callbacks=[saver], enable_checkpointing=True).fit(unbroken := Recorder(), make("seed"))
    resumed = Recorder()
    resumed.epochs.append([])
    trainer().fit(resumed, make("seed"), ckpt_path=tmp_path / f"step={step}.ckpt")
    assert list(chain(*resumed.epochs)) == list(chain(*unbroken.epochs))[step:]


def test_lightning_resumes_after_a_shortened_epoch(tmp_path):
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=2, save_top_k=-1)
    saving = trainer(callbacks=[saver], enable_checkpointing=True, limit_train_batches=2)
    saving.fit(unbroken := Recorder(), make("seed"))
    resumed = Recorder()
    resumed.epochs.append([])
    trainer(limit_train_batches=2).fit(resumed, make("seed"), ckpt_path=tmp_path / "step=2.ckpt")
    assert list(chain(*resumed.epochs)) == unbroken.epochs[1]


def test_an_injected_samplers_epoch_is_followed():
    own = make("seed").batch_sampler
    injected = DistributedSampler(range(24), 2, 1)
    rebuilt = type(own)(injected, batch_size=4, drop_last=False)
    lists = iter(rebuilt)
    injected.set_epoch(3)
    expected = toys.batches(range(24), 4, shuffle=True, seed=1, shard=(1, 2))
    expected.set_epoch(3)
    assert list(lists) == plain(list(expected))


def test_a_state_that_only_accelerate_knows_is_refused():
    loader = make("seed")
    next(iter(Accelerator(cpu=True).prepare(loader)))
    with pytest.raises(RuntimeError, match="skip_first_batches"):
        loader.state_dict()


def test_accelerate():
    accelerator = Accelerator(cpu=True)
    runs = []
    for loader in (DataLoader, toys.batches):
        torch.manual_seed(0)
        runs.append(epochs(accelerator.prepare(loader(PAIRS, 4, shuffle=True))))
    assert runs[0] == runs[1]

    expected = epochs(make("seed"))
    assert epochs(accelerator.prepare(make("seed"))) == expected
    prepared = accelerator.prepare(make("seed"))
    prepared.set_epoch(1)
    assert list(map(noted, skip_first_batches(prepared, 2))) == expected[1][2:]


def test_accelerate_keeps_a_restored_state():
    first, second = make("seed"), make("seed")
    first.set_epoch(3)
    rest = iter(first)
    next(rest)
    second.load_state_dict(first.state_dict())
    prepared = Accelerator(cpu=True).prepare(second)
    assert epochs(prepared) == [list(map(noted, rest)), list(map(noted, first))]


def test_skorch():
    X = np.random.default_rng(0).random((40, 3), np.float32)
    y = np.arange(40) % 2
    weights = []
    for iterator, data in ((DataLoader, X), (toys.batches, X), (toys.batches, toys.columns(X, y))):
        torch.manual_seed(0)
        net = NeuralNetClassifier(
            torch.nn.Linear(3, 2),
            criterion=torch.nn.CrossEntropyLoss,
            iterator_train=iterator,
            iterator_valid=iterator,
            iterator_train__shuffle=True,
            batch_size=8,
            max_epochs=2,
            verbose=0,
        )
        weights.append(plain(net.fit(data, y).module_.weight))
    assert weights[0] == weights[1] == weights[2]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("seeded", [False, True])
def test_stateful_dataloader(seeded, workers):
    def stateful():
        parts = make("seed") if seeded else toys.batches(PAIRS)
        order = (
            {"batch_sampler": parts.batch_sampler} if seeded else {"batch_size": 2, "shuffle": True}
        )
        return StatefulDataLoader(
            parts.dataset, collate_fn=parts.collate_fn, num_workers=workers, **order
        )

    loader = stateful()
    list(loader)
    rest = iter(loader)
    list(islice(rest, 2))
    resumed = stateful()
    resumed.load_state_dict(loader.state_dict())
    assert list(map(noted, resumed)) == list(map(noted, rest))
    if seeded:
        resumed = stateful()
        resumed.load_state_dict(loader.state_dict())
        assert list(map(noted, resumed)) == list(map(noted, loader))


def test_a_look_through_accelerate_after_a_restore():
    start = list(islice(first := make("seed"), 2))
    (second := make("seed")).load_state_dict(first.state_dict())
    prepared = Accelerator(cpu=True).prepare(second)
    next(iter(prepared))
    assert list(map(noted, [*start, *prepared])) == epochs(make("seed"))[0]


STREAM = toys.shuffle(toys.stream([range(k, k + 10) for k in range(0, 40, 10)], iter), buffer=8)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("bare", [False, True])
def test_stateful_dataloader_resumes_a_stream_in_a_later_epoch(bare, workers):
    def stateful():
        rows = toys.hint(STREAM) if bare else toys.batches(STREAM).dataset
        return StatefulDataLoader(rows, 4, num_workers=workers)

    loader = stateful()
    first = torch.cat(list(loader)).tolist()
    if bare:
        loader.dataset.set_epoch(1)
    start = list(islice(rest := iter(loader), 3))
    (resumed := stateful()).load_state_dict(loader.state_dict())
    second = torch.cat([*start, *resumed]).tolist()
    assert second == torch.cat([*start, *rest]).tolist() != first
    assert sorted(second) == list(range(40))


class Logging(torch.nn.Linear):
    def __init__(self, seen):
        super().__init__(1, 1)
        self.seen = seen

    def forward(self, x):
        self.seen.append(x.tolist())
        return {"loss": self.weight.sum()}


@pytest.mark.parametrize("kind", ["loader", "prepared", "stream"])
def test_the_hugging_face_trainer_resumes_in_a_later_epoch(kind, tmp_path):
    class Own(Trainer):
        def get_train_dataloader(self):
            rows = toys.map(toys.columns(x=range(40)), lambda x: x + torch.rand(()), column="x")
            loader = toys.batches(rows, 8, shuffle=True, seed=0)
            return self.accelerator.prepare(loader) if kind == "prepared" else loader

    class Sized(type(STREAM)):
        def __len__(self):  # Without it, the Trainer counts no epochs.
            return 40

    def train(checkpoint):
        seen, rows = [], Sized(toys.map(STREAM, lambda x: {"x": x})._flow)
        options = {"num_train_epochs": 3, "save_steps": 7, "use_cpu": True, "disable_tqdm": True}
        arguments = TrainingArguments(tmp_path, report_to=[], **options)
        trainer = (Trainer if kind == "stream" else Own)(Logging(seen), arguments, None, rows)
        trainer.train(checkpoint)
        return seen

    unbroken = train(None)
    assert len(unbroken) == 15 and unbroken[:5] != unbroken[5:10] != unbroken[10:]
    assert train(str(tmp_path / "checkpoint-7")) == unbroken[7:]


@pytest.mark.parametrize("size", [2, 5, 12])
@pytest.mark.parametrize("step", [1, 4, 6, 8])
def test_lightning_resumes_with_another_batch_size(step, size, tmp_path):
    def loader(size):
        return toys.batches(toys.columns(range(24), range(24)), size, shuffle=True, seed=0)

    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    saving = trainer(callbacks=[saver], enable_checkpointing=True, max_epochs=3)
    saving.fit(unbroken := Recorder(), loader(4))
    resumed = Recorder()
    resumed.epochs.append([])
    trainer(max_epochs=3).fit(resumed, loader(size), ckpt_path=tmp_path / f"step={step}.ckpt")
    assert list(chain(*chain(*resumed.epochs))) == list(chain(*chain(*unbroken.epochs)))[4 * step :]
