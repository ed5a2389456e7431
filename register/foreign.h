/* Tables that other code passed to the accelerator's __register_frame. See also accel.h. */
#ifndef JU_REGISTER_FOREIGN_H
#define JU_REGISTER_FOREIGN_H

/* Frees the maps of tables when there are none. The caller holds the lock. */
void ju_forget_foreign(void);

#endif
