# Topics of three made-up tools. A parameter is [type, description, values]. Values are a range of
# numbers, a list of texts, or a mapping from the words of a request to the value that they mean.
- - name: garden.water_needed
    description: Estimate the water that a bed needs in a week.
    requests: ["How much water does a bed of {plant} need, if it covers {area} square metres?", "My {area} m2 of {plant} grow {shaded}. Work out their weekly water."]
    parameters:
      plant: [string, The kind of plant., [tomatoes, lavender, runner beans]]
      area: [number, Area in square metres., [2, 40]]
      shaded: [boolean, Whether the bed is in the shade. Default is false., {under a big tree: true, in full sun: false}]
  - name: garden.order_seeds
    description: Order packets of seeds.
    requests: ["Please order {packets} packets each of {plants}.", "I want seeds of {plants}, {packets} packets of each, {delivery}."]
    parameters:
      plants: [array, Names of the plants., [basil, radish, kale, sunflower, leek]]
      packets: [integer, Packets of each plant., [2, 12]]
      delivery: [enum, How to send them., {as fast as possible: express, by ordinary post: standard}]
  - name: garden.frost_dates
    description: Look up the first and last frost of a year.
    requests: ["When was the last frost in {city} in {year}?"]
    parameters:
      city: [string, The city., [Harbin, Oslo, Denver]]
      year: [integer, The year., [1990, 2024]]
- - name: pipe_flow_rate
    description: Compute the flow through a pipe from its width and the speed of the water.
    requests: ["Water moves at {velocity} m/s in a pipe {diameter} cm wide. What is the flow?", "Find the flow {unit} for a {diameter} cm pipe at {velocity} metres per second."]
    parameters:
      diameter: [integer, Inner diameter in centimetres., [2, 50]]
      velocity: [number, Speed in metres per second., [1, 9]]
      unit: [enum, Unit of the result., {in litres per second: L/s, in cubic metres an hour: m3/h}]
  - name: pendulum_period
    description: Compute the period of a simple pendulum.
    requests: ["How long does one swing of a {length} m pendulum take?", "Period of a pendulum of length {length} meters, where gravity is {gravity} m/s^2?"]
    parameters:
      length: [number, Length in metres., [1, 12]]
      gravity: [number, Gravity in m/s^2. Default is 9.81., [1, 25]]
  - name: series_resistance
    description: Add up resistors that are connected in series.
    requests: ["Resistors of {resistors} ohms are in series. What is the total?"]
    parameters:
      resistors: [array, Each resistance in ohms., [2, 470]]
- - name: shop.discounted_price
    description: Work out a price after a discount.
    requests: ["A coat costs ${price}, and is {discount} off. What do I pay?", "Take {discount} off {price} dollars, {with_tax}."]
    parameters:
      price: [number, The full price., [10, 900]]
      discount: [number, "The discount as a fraction, such as 0.1.", {5%: 0.05, 15%: 0.15, 30 percent: 0.3, 12.5%: 0.125}]
      with_tax: [boolean, Whether to add sales tax., {and add the tax: true, without tax: false}]
  - name: shop.lease_payment
    description: Compute the monthly payment of a lease.
    requests: ["What is the monthly payment for leasing a machine worth {value} over {years} years?"]
    parameters:
      value: [integer, The value in dollars., {"$24,000": 24000, "$8,500": 8500, 60k: 60000, "1.2 million dollars": 1200000}]
      years: [integer, Length of the lease in years., [2, 10]]
  - name: shop.sales_report
    description: Get a branch's sales for recent days.
    requests: ["Show the sales of the {branch} branch for {days}.", "I need {branch}'s sales over {days}, {order}."]
    parameters:
      branch: [string, Name of the branch., [Riverside, Old Town, Airport]]
      days: [integer, How many days to look back., {the past week: 7, the last two weeks: 14, the last 30 days: 30}]
      order: [enum, Sort order., {highest first: desc, lowest first: asc}]
- - name: reserve_cabin
    description: Reserve a cabin at a campsite.
    requests: ["Reserve a cabin at {campsite} for {guests} people, from {date}, for {nights} nights.", "We are {guests}, {pets}. Get us {nights} nights at {campsite} starting {date}."]
    parameters:
      campsite: [string, Name of the campsite., [Pine Hollow, Lake Tekapo, Dune End]]
      guests: [integer, Number of guests., [2, 9]]
      date: [string, "The first night, as YYYY-MM-DD.", {"March 3rd, 2025": "2025-03-03", 14 July 2026: "2026-07-14", "October 21, 2024": "2024-10-21"}]
      nights: [integer, Number of nights., [2, 12]]
      pets: [boolean, Whether pets come too., {plus our dog: true, with no pets: false}]
  - name: find_trails
    description: Find hiking trails near a place.
    requests: ["Find trails within {radius} km of {location}.", "Any hikes near {location} with {features}? No more than {radius} km away."]
    parameters:
      location: [string, "City and state, e.g. Boise, ID.", {Portland in Oregon: "Portland, OR", Tucson: "Tucson, AZ", "Austin, Texas": "Austin, TX"}]
      radius: [integer, Greatest distance in kilometres., [5, 80]]
      features: [array, What the trail must have., [waterfalls, parking, shade, viewpoints]]
  - name: elevation_at
    description: Get the height above sea level of a point.
    requests: ["How high is the ground at latitude {latitude}, longitude {longitude}?"]
    parameters:
      latitude: [number, Degrees north., [-60, 70]]
      longitude: [number, Degrees east., [-170, 170]]
- - name: stats.moving_average
    description: Smooth a series of numbers.
    requests: ["Smooth {values} with a window of {window}.", "What is the {window}-point moving average of {values}?"]
    parameters:
      values: [array, The series., [1, 99]]
      window: [integer, Points in each average., [2, 3]]
  - name: stats.sample_size
    description: Find how many people a survey needs.
    requests: ["How many of {population} residents must I survey for {confidence} confidence?"]
    parameters:
      population: [integer, Size of the population., [500, 90000]]
      confidence: [number, Confidence level between 0 and 1., {95%: 0.95, 99 percent: 0.99, 90%: 0.9}]
  - name: stats.count_committees
    description: Count the ways to pick some items from a set.
    requests: ["In how many ways can I pick {k} volunteers out of {n}?", "From {n} songs I choose {k}, {ordered}. How many ways are there?"]
    parameters:
      n: [integer, Size of the set., [9, 40]]
      k: [integer, Items to pick., [2, 8]]
      ordered: [boolean, Whether the order counts., {and their order matters: true, in any order: false}]
- - name: scale_dough
    description: Scale a bread recipe to a number of loaves.
    requests: ["Scale my {bread} recipe to {loaves} loaves.", "I need {loaves} loaves of {bread}, with amounts {units}."]
    parameters:
      bread: [string, The kind of bread., [sourdough, rye, focaccia]]
      loaves: [integer, Number of loaves., [2, 12]]
      units: [enum, System of units., {in grams: metric, in ounces: imperial}]
  - name: set_oven
    description: Heat the oven for a time.
    requests: ["Run the oven at {temperature} degrees for {minutes}.", "Bake for {minutes} at {temperature}C, {fan}."]
    parameters:
      temperature: [integer, Degrees Celsius., [120, 250]]
      minutes: [integer, Time in minutes., {half an hour: 30, two hours: 120, 45 minutes: 45, an hour: 60}]
      fan: [boolean, Whether the fan runs., {with the fan on: true, no fan: false}]
  - name: allergen_check
    description: Check a dish for allergens.
    requests: ["Does {dish} contain {allergens}?"]
    parameters:
      dish: [string, Name of the dish., [pad thai, pesto, mapo tofu]]
      allergens: [array, Allergens to look for., [peanuts, soy, milk, sesame]]
- - name: archive.search_letters
    description: Search an archive of historical letters.
    requests: ["Find letters that {author} wrote between {start_year} and {end_year}.", "List {limit} letters by {author}, from {start_year} to {end_year}."]
    parameters:
      author: [string, Who wrote them., [Charles Darwin, Lu Xun, Marie Curie]]
      start_year: [integer, First year., [1830, 1900]]
      end_year: [integer, Last year., [1901, 1936]]
      limit: [integer, Most results to return. Default is 20., [2, 12]]
  - name: archive.get_record
    description: Fetch a record by its reference.
    requests: ["Get record {reference}.", "Fetch the record numbered {reference}, {full_text}."]
    parameters:
      reference: [string, The reference., [MS-2041, "77310", B/19/4]]
      full_text: [boolean, Whether to include the whole text., {with its complete text: true, only the summary: false}]
  - name: archive.census_count
    description: Get a town's population from a census.
    requests: ["How many people lived in {town} in the {year} census?"]
    parameters:
      town: [string, The town., [Leeds, Ghent, Kanazawa]]
      year: [integer, Year of the census., [1851, 1961]]
- - name: dilute_solution
    description: Compute the water to add to reach a concentration.
    requests: ["I have {volume} mL at {initial} M, and want {target} M. How much water do I add?"]
    parameters:
      volume: [integer, Starting volume in millilitres., [10, 500]]
      initial: [number, Starting molarity., [3, 12]]
      target: [number, Wanted molarity., [1, 2]]
  - name: colony_growth
    description: Predict the size of a bacterial colony.
    requests: ["A colony of {cells} cells doubles every {doubling_time} minutes. How large is it after {hours} hours?"]
    parameters:
      cells: [integer, Cells at the start., [100, 9000]]
      doubling_time: [integer, Minutes for one doubling., [15, 90]]
      hours: [integer, Hours of growth., [2, 12]]
  - name: element_property
    description: Look up a property of a chemical element.
    requests: ["Tell me {property} of {symbol}."]
    parameters:
      symbol: [string, The element's chemical symbol., {iron: Fe, copper: Cu, sodium: Na}]
      property: [enum, The property., {the melting point: melting_point, the density: density, the atomic mass: atomic_mass}]
- - name: league.top_scorers
    description: List the best scorers of a league in a season.
    requests: ["Who were the top {count} scorers of the {league} in {season}?"]
    parameters:
      league: [string, Name of the league., [Eredivisie, J1 League, WNBA]]
      season: [integer, The year in which the season began., [2005, 2024]]
      count: [integer, How many players., [2, 10]]
  - name: league.running_pace
    description: Compute the pace of a run.
    requests: ["I ran {distance} km in {minutes} minutes. What was my pace?"]
    parameters:
      distance: [number, Kilometres., [3, 21]]
      minutes: [integer, Time taken., [20, 130]]
  - name: league.make_fixtures
    description: Make a schedule in which all teams meet.
    requests: ["Draw up fixtures for {teams}.", "Schedule {teams} so that each pair meets {rounds}."]
    parameters:
      teams: [array, Names of the teams., [Otters, Falcons, Red Star, United]]
      rounds: [integer, Meetings of each pair., {once: 1, twice: 2, three times: 3}]
- - name: resize_image
    description: Change the size of an image file.
    requests: ["Resize {path} to {width}x{height}.", "Make {path} {width} pixels wide and {height} high, and save it {format}."]
    parameters:
      path: [string, The file., [cover.png, photos/cat.jpg, scan_04.tif]]
      width: [integer, Width in pixels., [64, 1920]]
      height: [integer, Height in pixels., [64, 1080]]
      format: [enum, Format of the result., {as a JPEG: jpeg, in WebP: webp}]
  - name: plot_formula
    description: Plot a formula of x over a range.
    requests: ["Plot {formula} from x = {start} to x = {end}."]
    parameters:
      formula: [string, "The formula, in Python's syntax.", {"4x^2 + 1": "4*x**2 + 1", x cubed: "x**3", "2x - 7": "2*x - 7"}]
      start: [integer, Lowest x., [-9, 0]]
      end: [integer, Highest x., [2, 12]]
  - name: translate_file
    description: Translate a document.
    requests: ["Translate {path} into {language}."]
    parameters:
      path: [string, The file., [notes.txt, lease.docx]]
      language: [string, Two-letter code of the language., {French: fr, Chinese: zh, German: de}]
