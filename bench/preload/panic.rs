//! A panic through eight distinct frames that each drop a value, and its catch.
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

struct CountOnDrop<'a>(&'a Cell<usize>);

impl Drop for CountOnDrop<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() + 1);
    }
}

/// Each closure has a type of its own, and so makes another copy of this function.
#[inline(never)]
fn frame(drops: &Cell<usize>, inner: impl FnOnce()) {
    let _guard = CountOnDrop(drops);
    inner();
}

fn two_frames(drops: &Cell<usize>, inner: impl FnOnce()) {
    frame(drops, || frame(drops, inner));
}

fn four_frames(drops: &Cell<usize>, inner: impl FnOnce()) {
    two_frames(drops, || two_frames(drops, inner));
}

/// Returns how many values were dropped.
#[no_mangle]
pub extern "C" fn panic_rounds(rounds: usize) -> usize {
    panic::set_hook(Box::new(|_| {}));
    let drops = Cell::new(0);
    for _ in 0..rounds {
        let descend = || four_frames(&drops, || four_frames(&drops, || panic!("expected")));
        assert!(panic::catch_unwind(AssertUnwindSafe(descend)).is_err());
    }
    drops.get()
}
