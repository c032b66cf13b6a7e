//! Pins the compiler's messages. `TRYBUILD=overwrite` records new ones.

#[test]
fn compile_fail() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("compile_fail/*.rs");
    // With a passing case trybuild builds, and does not only check, so generic instances count.
    cases.pass("strict.rs");
}
