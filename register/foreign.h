/* Foreign tables: the .eh_frame sections that other JITs have passed to the accelerator's
 * __register_frame. accel.h declares the calls that add and remove them. */
#ifndef JU_REGISTER_FOREIGN_H
#define JU_REGISTER_FOREIGN_H

/* Frees the maps of tables when there are none. The caller holds the lock. */
void ju_forget_foreign(void);

#endif
