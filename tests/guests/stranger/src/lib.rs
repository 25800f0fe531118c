//! A component of another world: the wrong export, and with `foreign-import`, a wrong import too.

wit_bindgen::generate!({
    inline: "package other:thing; interface storage { get: func() -> u32; } world stranger { import storage; export greet: func() -> u32; }",
});

struct Stranger;

impl Guest for Stranger {
    fn greet() -> u32 {
        if cfg!(feature = "foreign-import") { other::thing::storage::get() } else { 1 }
    }
}

export!(Stranger);
