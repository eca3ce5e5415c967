"""Fine-tune a language model on packed reviews.

    python examples/fine_tuning.py FOLDER [MODEL]

The folder has text files at any depth, with one review a line. Their tokens are kept in ./tokens.
"""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import toys


def load(folder, tokenizer, cache, size=256):
    """Packed rows to train on and to test on."""
    reviews = toys.select(toys.lines(toys.files(folder, "**/*.txt")), "line")
    tokens = toys.map(reviews, lambda b: tokenizer(b["line"]), batched=True)
    train, test = toys.split(toys.cache(tokens, cache), 0.99)
    return toys.pack(train, size), toys.pack(test, size)


def main(folder, name="distilbert/distilgpt2"):
    tokenizer = AutoTokenizer.from_pretrained(name)
    train, test = load(folder, tokenizer, "tokens")
    trainer = Trainer(
        AutoModelForCausalLM.from_pretrained(name),
        TrainingArguments(max_steps=20, per_device_train_batch_size=2, save_strategy="no"),
        toys.collate.Tokens(tokenizer.eos_token_id),
        train,
        test,
    )
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    print(f"The test loss went from {before:.3f} to {trainer.evaluate()['eval_loss']:.3f}.")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
