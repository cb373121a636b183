"""Put a Chinese answer's numbers, hedges and bounds into English, for the same rules to read."""

import re
from decimal import Decimal

HAN = "\u4e00-\u9fff"
DIGITS = {character: n for n, character in enumerate("零一二三四五六七八九")} | {"两": 2, "〇": 0}
UNITS = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
# 千克 and 千米 are the units kilogram and kilometre, and 百分 starts a percentage.
UNIT = "(?:[十万亿]|百(?!分)|千(?![克米瓦卡帕焦]))"
DIGIT, DECIMAL = f"[{''.join(DIGITS)}]", r"\d+(?:\.\d+)?"
NUMERAL = f"(?:{DECIMAL} ?(?={UNIT})|{DIGIT}|十)(?:{UNIT}|{DIGIT}|{DECIMAL})*"
# Applied in order. What is left of the Chinese then counts as ordinary words, such as a unit.
WORDS = [
    # In these 一 is no number.
    (r"一共|一起|一定|一样|一些|(?<!分)之一|唯一|[每这那另]一[个本只]?", " "),
    (r"因为|由于", " because "),
    (r"或者|或许|或|还是", " or "),
    (r"可能|也许|大概", " maybe "),
    (
        r"[至最][少多]|起码|[大小多少高低]于|超过|不[到足]|以[上下内]|之间|(?<=\d)[多余几]",
        " at least ",
    ),
    (r"不|非|错", " not "),
    (r"如果|假如|若|除非", " if "),
    (r"(?<=\d)(?:[^\d\W]{0,2}) ?[到至和与、] ?(?=\d)", " to "),
    (r"半", " half "),
    (r"的(?:平方|立方|倒数|相反数)|根号", " root "),
    (r"负", " -"),
    (r"选项", " option "),
]


def in_english(text: str) -> str:
    if not re.search(f"[{HAN}]", text):
        return text
    text = re.sub(WORDS[0][0], WORDS[0][1], text)
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text).replace("百分之", "")
    text = re.sub(NUMERAL, lambda match: _value(match[0]), text)
    text = re.sub(r"(?<=\d)点(?=\d)", ".", text)
    text = re.sub(r"(\d+)分之(\d+)", r"\2/\1", text)
    for pattern, words in WORDS[1:]:
        text = re.sub(pattern, words, text)
    return " ".join(re.sub(f"[{HAN}]+", " word ", text).split()).replace("- ", "-")


def _value(numeral: str) -> str:
    """三千五百, 3.5万 or 1万2千 in digits."""
    parts = re.findall(r"\d+(?:\.\d+)?|\S", numeral)
    if all(part in DIGITS for part in parts):  # as after a decimal point. But 三四 is "3 or 4".
        return " ".join(str(DIGITS[part]) for part in parts)
    total = section = number = Decimal(0)
    for part in parts:
        if part not in UNITS:
            number = Decimal(DIGITS.get(part, part))
        elif UNITS[part] < UNITS["万"]:
            section, number = section + (number or 1) * UNITS[part], Decimal(0)
        else:
            lower = total % UNITS[part]
            total += (lower + section + number) * UNITS[part] - lower
            section = number = Decimal(0)
    if len(parts) > 2 and parts[-2] in UNITS and number < 10:  # 一万五 is 15,000
        number *= UNITS[parts[-2]] // 10
    return f"{(total + section + number).normalize():f}"
