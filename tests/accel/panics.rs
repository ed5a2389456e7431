// Rust's panics, as cases for compare.py.
use std::panic::{catch_unwind, resume_unwind};

struct Noisy(u32);

impl Drop for Noisy {
    fn drop(&mut self) {
        println!("drop {}, panicking: {}", self.0, std::thread::panicking());
        if self.0 == 2 {
            println!("{:?}", std::thread::spawn(|| descend(1)).join().is_err());
        }
    }
}

#[inline(never)]
fn descend(depth: u32) {
    let _noisy = Noisy(depth);
    if depth == 0 {
        resume_unwind(Box::new(42));
    }
    descend(depth - 1);
}

fn main() {
    if std::env::args().len() == 1 {
        return println!("panics ours");
    }
    // The later rounds come after the accelerator has stopped asking Rust's routine about drops.
    for _ in 0..100 {
        let payload = catch_unwind(|| {
            let _noisy = Noisy(100);
            resume_unwind(catch_unwind(|| descend(4)).unwrap_err())
        });
        println!("{:?}", payload.unwrap_err().downcast_ref::<i32>());
    }
}
