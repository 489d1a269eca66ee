//! The `doorbuster` binary: an allocator and a call into the library.

// A request's buffers are often freed on another thread than made them, which mimalloc does without a lock.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    doorbuster::run()
}
