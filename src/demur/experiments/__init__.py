"""The questions that demur answers by running code. `every` lists them, and `compare` is what they stand on."""
