thread_local! { pub static TIME_SKIPPED: std::cell::Cell<i64> = const { std::cell::Cell::new(0) }; }
