// SPDX-License-Identifier: GPL-2.0

//! Links Debian's libFuzzer.

fn main() {
    println!("cargo::rustc-cfg=CONFIG_X86_64");
    println!("cargo::rustc-link-search=/usr/lib/llvm-19/lib");
    println!("cargo::rustc-link-lib=static=Fuzzer");
    println!("cargo::rustc-link-lib=stdc++");
    println!("cargo::rerun-if-changed=build.rs");
}
