//! `sqlx::migrate!` embeds the migrations, but cannot tell Cargo to watch their folder.

fn main() {
    println!("cargo:rerun-if-changed=migrations");
}
