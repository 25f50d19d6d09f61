"""Print the mean test length of a Markov chain, and the seconds Storm takes to load and solve it."""

import importlib
import json
import sys
import time

# Storm is optional, and has no type stubs.
stormpy = importlib.import_module("stormpy")

start_time = time.perf_counter()
chain = stormpy.build_model_from_drn(sys.argv[1])
length_property = stormpy.parse_properties('R=? [F "end"]')[0]
mean_length: float = stormpy.model_checking(chain, length_property).get_value(chain.initial_states[0])
print(json.dumps({"seconds": time.perf_counter() - start_time, "mean": mean_length}))
