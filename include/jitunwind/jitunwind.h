/* jitunwind: describe a generated function once, for exceptions, backtraces and tools. */
#ifndef JITUNWIND_JITUNWIND_H
#define JITUNWIND_JITUNWIND_H

#include "check.h"
#include "crash.h"
#include "decode.h"
#include "dump.h"
#include "emit.h"
#include "function.h"
#include "import.h"
#include "lsda.h"
#include "memory.h"
#include "register.h"
#include "remote.h"
#include "runtime.h"
#include "snapshot.h"
#include "source.h"
#include "suspend.h"
#include "symbol.h"
#include "throw.h"
#include "tools.h"
#include "version.h"
#include "walk.h"

#endif
