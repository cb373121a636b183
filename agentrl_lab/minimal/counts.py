"""Small numbers as words. In SmolLM2's tokenizer, " two" is one token and " 2" is two."""

COUNTS = ["zero", "one", "two", "three", "four", "five", "six"]
