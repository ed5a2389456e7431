// The Rust frames of rust.c. Debian 12's compiler needs the feature, and later ones have it.
#![allow(stable_features)]
#![feature(c_unwind)]

type Body = extern "C-unwind" fn();

struct Cleanup(Body);

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.0()
    }
}

#[no_mangle]
pub extern "C-unwind" fn rust_panic_now() {
    std::panic::resume_unwind(Box::new(()))
}

// If it were inlined, its cleanup would be part of the catch, which only a panic may enter.
#[inline(never)]
fn call_with_cleanup(body: Body, cleanup: Body) {
    let _cleanup = Cleanup(cleanup);
    body()
}

/// Returns whether it caught a panic. `cleanup` runs inside the catch.
#[no_mangle]
pub extern "C-unwind" fn rust_catch_unwind(body: Body, cleanup: Body) -> bool {
    std::panic::catch_unwind(|| call_with_cleanup(body, cleanup)).is_err()
}
