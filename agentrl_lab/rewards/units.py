"""The unit of a number in an answer. Units are compared, and never converted."""

import re

from agentrl_lab.rewards.chinese import HAN, NUMERAL

# Between two commas are the spellings of one unit.
_SPELLINGS = """
    $ dollar usd 美元, cent ¢, € euro eur 欧元, £ gbp 英镑, ¥ yuan rmb 元 块, ₹ rupee, 角, 分,
    % percent 百分之, ° degree 度, radian rad 弧度, celsius c 摄氏, fahrenheit f 华氏,
    second sec s 秒钟 秒, minute min 分钟, hour hr h 小时, day 天, week 周 星期, month 个月,
    year yr 年 岁, meter metre m 米, kilometer kilometre km 千米 公里, 分米,
    centimeter centimetre cm 厘米, millimeter millimetre mm 毫米, mile mi 英里, yard yd,
    foot feet ft 英尺, inch inche 英寸, acre, 公顷, 亩, square sq 平方, cubic 立方,
    gram g 克, kilogram kg kilo 千克 公斤, milligram mg 毫克, ton tonne 吨, 斤, pound lb 磅,
    ounce oz, liter litre l 升, milliliter millilitre ml 毫升, gallon gal, mole mol 摩尔,
    newton n 牛, joule j 焦耳 焦, kj, watt w 瓦, kw 千瓦, volt v 伏, ampere amp 安, ohm 欧,
    pascal pa 帕, hertz hz 赫兹, kelvin, byte, kb, mb, gb
"""
MEASURES = {word: unit.split()[0] for unit in _SPELLINGS.split(",") for word in unit.split()}
CHINESE_MEASURE = "|".join(sorted((w for w in MEASURES if w >= "\u4e00"), key=len, reverse=True))
CLASSIFIER = "[个只本张条人名位次件辆支枝棵朵种台箱袋盒瓶颗粒头匹页道题倍层间根双份把场块组套包岁]"
CHINESE_UNIT = re.compile(
    rf"(?:个?(?:{CHINESE_MEASURE})|[/每时钱]|[a-z])+|{CLASSIFIER}[{HAN}]{{0,3}}"
)
MONTHS = "january february march april may june july august september october november december"
# After one of these, the words no longer say what is counted.
STOPS = """a an the of in on at to for from by with each every and or so is are was were will which
    that because since as after before total altogether left more less old""".split()
WORD = re.compile(rf"{CHINESE_MEASURE}|[{HAN}]|[a-z]+|\S")
NUMBER = re.compile(
    rf"(?:{NUMERAL}|\d|[.,/点]\d|\}}\{{?|分之|点)+(?: (?:thousand|[mb]illion|trillion|dozens?))?"
)
REWRITES = {r"\^\{?2\}?": " sq", r"\^\{?3\}?": " cubic", "mph": "mi/h", "kph": "km/h"}
REWRITES |= {r"\bper\b|每": "/", "/时": "/h", "/ ?cent\\b": "%"}


def is_unit(words: str) -> bool:
    """False for what makes a number part of a date or a name, as in 9 March, 7 Up or 三亚."""
    if re.search(f"[{HAN}]", words):
        return bool(CHINESE_UNIT.fullmatch(words.strip()))
    return not any(
        word.lower() in MONTHS.split() or (word[0].isupper() and not _measure(word.lower()))
        for word in re.findall("[a-zA-Z]+", words)
    )


def is_chinese_name(text: str) -> bool:
    """Such as 三亚, whose numeral counts nothing."""
    name = re.fullmatch(rf"(?=[{HAN}])(?>{NUMERAL})([{HAN}]+)", text)
    return bool(name and not re.match(f"{CHINESE_MEASURE}|{CLASSIFIER}|[点分]", name[1]))


def words_after_number(cleaned: str) -> str:
    text = re.split(r"\(|because|since|因为", cleaned)[0].rpartition("=")[2]
    return text[number.end() :] if (number := NUMBER.search(text)) else ""


def same_unit(stated: tuple[str, str], expected: tuple[str, str]) -> bool:
    """Each is an answer as written, and cleaned. What only one side says does not matter."""
    return all(map(_agree, _unit(*stated), _unit(*expected)))


def _agree(ours: set[str], theirs: set[str]) -> bool:
    if not (ours and theirs):
        return True
    if (ours | theirs) & MEASURES.keys():
        return ours & MEASURES.keys() == theirs & MEASURES.keys()
    return ours <= theirs or theirs <= ours  # "5 red apples" are "5 apples"


def _unit(written: str, cleaned: str) -> tuple[set[str], set[str], set[str]]:
    """What is counted, what it is counted per, and the scale of a temperature."""
    counted = set(re.findall("[€£¥₹°]", written.replace(r"\circ", "°")))
    if r"\$" in written or written.count("$") % 2:  # a pair only encloses a formula
        counted.add("$")
    scales = re.findall(r"(?:°|\\circ\}?) ?(?:\\\w+\{)?([CF])\b", written)
    text, per, part = words_after_number(cleaned).lower(), set[str](), counted
    for pattern, replacement in REWRITES.items():
        text = re.sub(pattern, replacement, text)
    for word in WORD.findall(text):
        if word == "/":
            part = per
        elif word in STOPS or not (word.isalpha() or word in MEASURES):
            break
        else:
            part.add(_measure(word) or re.sub("(?:ie|e|y)?s?$", "", word))
    temperature = {MEASURES[scale.lower()] for scale in scales} | counted & {
        "celsius",
        "fahrenheit",
    }
    return counted - temperature, per, temperature


def _measure(word: str) -> str | None:
    return MEASURES.get(word) or MEASURES.get(word.removesuffix("s") if len(word) > 2 else "")
