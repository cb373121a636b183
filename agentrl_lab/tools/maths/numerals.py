"""Write a fraction as a decimal: exactly if it ends, and rounded if it never does."""

from decimal import Context, Decimal
from fractions import Fraction

from agentrl_lab.tools.maths.arithmetic import bits

SIGNIFICANT_DIGITS = 10


def show_number(number: Fraction) -> str:
    top, bottom = number.as_integer_ratio()
    # A decimal ends if its denominator divides a power of ten, and then it divides this one.
    if pow(10, bottom.bit_length(), bottom) == 0:
        return f"{Context(prec=2 * bits(number)).divide(top, bottom):f}"
    return show_rounded(Context(prec=40).divide(top, bottom))


def show_rounded(number: Decimal) -> str:
    # Billions keep their cents, or they would pass for whole numbers. Beyond 10^20, nobody cares.
    whole_digits = number.adjusted() + 1
    digits = whole_digits + 2 if 8 < whole_digits <= 20 else SIGNIFICANT_DIGITS
    return f"{Context(prec=digits).plus(number):g}"
