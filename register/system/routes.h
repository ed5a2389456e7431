/* Deciding how functions reach each unwinder in this process. */
#ifndef JU_REGISTER_SYSTEM_ROUTES_H
#define JU_REGISTER_SYSTEM_ROUTES_H

#include "register/system/unwinder.h"

/* At start-up: makes sure that libgcc_s is there for as long as we are, unless the accelerator
 * makes that needless. It takes the loader's lock, which a registration must not. */
void ju_start_routes(void);

/* Looks for unwinders, and gives new ones every live function. The caller does not hold the
 * library's lock. This takes the loader's lock only if `may_pin` is set. */
void ju_update_routes(bool may_pin);

/* Notes that this libgcc now asks our lookup table for FDEs, and needs no more .eh_frame tables.
 * The caller holds the library's lock. */
void ju_route_through_table(const ju_unwinder_calls *libgcc);

/* At exit: unwinders keep what they have, and are told nothing more. */
void ju_stop_routes(void);

#endif
