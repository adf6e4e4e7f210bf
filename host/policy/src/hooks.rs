//! Switches for tests. Without the `test-hooks` feature they are constants.

/// Whether the test that started this process listed `name` in `LEINE_TEST_HOOKS`.
pub fn enabled(name: &str) -> bool {
    cfg!(feature = "test-hooks")
        && std::env::var("LEINE_TEST_HOOKS")
            .is_ok_and(|hooks| hooks.split(',').any(|hook| hook == name))
}

/// The number that the test listed as `name=NUMBER` in `LEINE_TEST_HOOKS`.
pub fn number(name: &str) -> Option<i64> {
    if !cfg!(feature = "test-hooks") {
        return None;
    }
    let hooks = std::env::var("LEINE_TEST_HOOKS").ok()?;
    hooks.split(',').find_map(|hook| hook.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}
