fn main() {
    // `include_dir!` does not notice files that are added to the folder.
    println!("cargo::rerun-if-changed=signatures");
}
