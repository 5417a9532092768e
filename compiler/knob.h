#include <stdlib.h>
#define KNOB(name, usual) (getenv("K_" name) ? atoi(getenv("K_" name)) : (usual))
