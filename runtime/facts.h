// Measuring the facts that runtime/entry.h defines.
#ifndef RUNTIME_FACTS_H
#define RUNTIME_FACTS_H

#include "runtime/bind.h"
#include "runtime/entry.h"

// Both need a binding that has every array.

// All that is true of the arguments. `facts->arrays` has room for each parameter.
void facts_measure(const binding *bound, launch_facts *facts);
// Whether code that relies on `facts` is right for the arguments.
bool facts_hold(const binding *bound, const launch_facts *facts);

#endif
