# The samples of one sensor that a Task saw for the first time in one Step.

string sensor
string topic              # resolved
uint32[] counts           # how many of the samples below each look added
uint64[] ends             # the index after its newest sample, at each look
int64[] times             # ns on the step clock, on arrival
uint64[] digests          # XXH3-64 of the serialized message; 0 is an event's initial value
