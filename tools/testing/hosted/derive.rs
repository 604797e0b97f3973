// SPDX-License-Identifier: GPL-2.0

//! The crate `zerocopy_derive`, whose macros have nothing to add to the blanket traits of `bytes`.

use proc_macro::TokenStream;

macro_rules! empty_derives {
    ($($name:ident: $function:ident,)*) => {$(
        #[proc_macro_derive($name)]
        pub fn $function(_: TokenStream) -> TokenStream {
            TokenStream::new()
        }
    )*};
}

empty_derives! {
    FromBytes: from_bytes,
    Immutable: immutable,
    IntoBytes: into_bytes,
}
