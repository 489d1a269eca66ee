//! The migrations and the pages are embedded by macros, which cannot tell Cargo to watch their folders.

fn main() {
    println!("cargo:rerun-if-changed=migrations");
    println!("cargo:rerun-if-changed=web");
}
