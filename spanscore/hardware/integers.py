"""What a CPU's 8-bit products can hold."""

# Without VNNI, a CPU adds two products in 16 bits, which full 8-bit weights would overflow.
SAFE_WEIGHT_STEPS = 63
