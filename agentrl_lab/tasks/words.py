"""The tiny model's world: every name and noun that its corpus uses."""

NAMES = "Ada Ben Cleo Dan Eve Finn Gus Hana Ivan Jo Kim Leo".split()
CATEGORIES = {
    "animals": "cat dog fox owl bear frog duck horse mouse sheep lion rabbit".split(),
    "colours": "red blue green yellow black white pink brown grey purple gold silver".split(),
    "fruits": "apple pear plum lemon peach grape melon cherry mango banana lime fig".split(),
    "places": "garden forest river school market park farm town castle cave beach hill".split(),
    "things": "book ball cup hat key lamp map boat drum coin kite bell".split(),
}
COUNTABLES = "apples books coins cards shells stamps eggs pens".split()
NUMBER_WORDS = {2: "two", 3: "three", 4: "four", 5: "five"}
PLEASANT = "happy kind brave clever gentle bright calm friendly".split()
UNPLEASANT = "sad rude lazy angry dull mean gloomy noisy".split()
NEUTRAL = "small big old young tall quiet".split()
VERBS = "plays sleeps sings waits runs hides eats walks".split()
