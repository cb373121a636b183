import pytest

from agentrl_lab.rewards import grade_answer

SAME = """3 hours|3 h; 3 Hours|3 hours; 3|3 hours; 3 hours a day|3 hours; 50 dollars|$50; $50|50;
    $50$ cents|50 cents; $18 per day|$18; 60 mph|60 miles per hour; 40 cm^2|40 square centimeters;
    5 red apples|5 apples; 1 box|1 boxes; 25 percent|25%; 30 degrees Celsius|30°C; 30°|30°C; 5|5 N;
    3 dozen|36; 3个小时|3小时; 三个苹果|3个; 5公里|5 km; 5 km|5千米; 1990|1990年; 3.5万元|35000元"""
DIFFERENT = """3 hours|3 minutes; 50 cents|$50; €50|$50; 3 dozen|3; 3|3 dozen; 5 kg|5 m; 25%|25 kg;
    40 m|40 m^2; 60 km/h|60 km/s; 30°F|30°C; 90 radians|90°; 5 cats|5 dogs; 9 March|9 October;
    9|9 March; 9|9 march; 7|7 Up; 1950s|1950; 三亚|三明; 3|三亚; 三亚|3; 19世纪初|19世纪末;
    3小时|3分钟; 三次|三种; 5平方米|5米; 5元|5角"""


def pairs(text):
    return [pair.strip().split("|") for pair in text.split(";")]


@pytest.mark.parametrize(("stated", "truth"), pairs(SAME))
def test_the_same_quantity(stated, truth):
    assert grade_answer(f"### ANSWER: {stated} ###", truth)


@pytest.mark.parametrize(("stated", "truth"), pairs(DIFFERENT))
def test_another_unit_date_or_name(stated, truth):
    assert not grade_answer(f"### ANSWER: {stated} ###", truth)


@pytest.mark.parametrize(
    ("reply", "truth", "right"),
    [
        ("Answer: B. C. D.", "B", False),
        ("Answer: B. stone C. foam", "B", False),
        ("Answer: B\nC\nD", "B", False),
        ("### ANSWER: B. C. ###", "B", False),
        ("Answer: 3. 4. 5.", "3", False),
        ("### ANSWER: Paris. Rome ###", "Paris", False),
        ("Answer: B. A stone sinks.", "B", True),
        ("Answer: B\nA. Cork floats.\nC. Foam floats.", "B", True),
        ("Answer: 3. 4 is too many.", "3", True),
    ],
)
def test_a_full_stop_does_not_hide_other_candidates(reply, truth, right):
    assert grade_answer(reply, truth) == right
