// The engine is built as one unit, so that the checks inline into the instructions.
#include "addresses.c"
#include "schedules.c"

// Each check watches events, and keeps its own records.
#include "checks/findings.c"
#include "checks/bounds.c"
#include "checks/definedness.c"
#include "checks/flights.c"
#include "checks/inputs.c"
#include "checks/clocks.c"
#include "checks/ordering.c"
#include "checks/records.c"
#include "checks/races.c"
#include "checks/convergence.c"
#include "checks/progress.c"
#include "checks/traffic.c"
#include "checks/observers.c"

// Instructions only execute. They reach memory through memory.c, which tells the observers.
#include "memory.c"
#include "instructions/accesses.c"
#include "instructions/copies.c"
#include "instructions/collectives.c"
#include "instructions/barriers.c"
#include "instructions/matrices.c"
#include "instructions/calls.c"

#include "blocks.c"
#include "scheduler.c"
