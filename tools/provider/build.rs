// SPDX-License-Identifier: GPL-2.0

//! Generates bindings from the rdma-core source tree that `RDMA_CORE_SOURCE` names.

use std::error::Error;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Where the lab keeps the source.
const DEFAULT_SOURCE: &str = "/opt/rdma-core";
const OWN_HEADERS: &str = "../../include";

fn run(command: &mut Command) -> Result<()> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        outcome => Err(format!("{command:?} failed: {outcome:?}").into()),
    }
}

/// The value of `set(NAME "value")`.
fn cmake_value<'a>(text: &'a str, name: &str) -> Result<&'a str> {
    let start = format!("set({name} \"");
    text.lines()
        .find_map(|line| line.strip_prefix(&start)?.strip_suffix("\")"))
        .ok_or_else(|| format!("rdma-core's CMakeLists.txt does not set {name}").into())
}

/// Arranges the private headers under the names that they include each other by.
fn arrange_headers(source: &Path, include: &Path, interface: &str) -> Result<()> {
    if include.exists() {
        fs::remove_dir_all(include)?;
    }
    fs::create_dir_all(include.join("kernel-abi"))?;
    symlink(source.join("libibverbs"), include.join("infiniband"))?;
    symlink(source.join("kernel-headers/rdma"), include.join("rdma"))?;
    let config = format!("#define IBVERBS_PABI_VERSION {interface}\n");
    fs::write(include.join("config.h"), config)?;
    run(Command::new("python3")
        .arg(source.join("buildlib/make_abi_structs.py"))
        .arg(include.join("rdma/ib_user_verbs.h"))
        .arg(include.join("kernel-abi/ib_user_verbs.h")))
}

fn main() -> Result<()> {
    let source = PathBuf::from(env::var_os("RDMA_CORE_SOURCE").unwrap_or(DEFAULT_SOURCE.into()));
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let cmake_path = source.join("CMakeLists.txt");
    let cmake = fs::read_to_string(&cmake_path).map_err(|error| {
        let path = cmake_path.display();
        format!("{path}: {error}; set RDMA_CORE_SOURCE to the source of the installed rdma-core")
    })?;
    let release = cmake_value(&cmake, "PACKAGE_VERSION")?;
    let interface = cmake_value(&cmake, "IBVERBS_PABI_VERSION")?;

    let include = out.join("include");
    arrange_headers(&source, &include, interface)?;
    run(Command::new("bindgen")
        .args(["bindings.h", "--rust-target", "1.82", "--no-doc-comments"])
        .args(["--no-prepend-enum-name", "--with-derive-default"])
        .args(["--no-derive-debug", "--allowlist-item"])
        .arg(concat!(
            "_?(ibv|verbs|rxe(dv)?|(ib_)?uverbs)_.*|(IBV|U?VERBS|RXE(DV|_RS)|IB_USER_VERBS)_.*",
            "|E[A-Z]+|rdma_driver_id|mmap|munmap|MAP_SHARED|PROT_.*|write|dladdr|__errno_location",
            "|ioctl|getpagesize|clock_gettime|CLOCK_MONOTONIC",
            "|secure_getenv|O_NONBLOCK|backtrace|dladdr1|link_map|RTLD_DL_LINKMAP"
        ))
        .arg("--raw-line")
        .arg(format!(
            "pub use self::verbs_register_driver_{interface} as verbs_register_driver;"
        ))
        .arg("--output")
        .arg(out.join("bindings.rs"))
        .args(["--", &format!("-I{OWN_HEADERS}/uapi"), "-I"])
        .arg(&include)
        .arg("-I")
        .arg(&source))?;

    println!("cargo::rustc-env=RDMA_CORE_RELEASE={release}");
    println!("cargo::rustc-link-lib=ibverbs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librxedv.so.1");
    // libibverbs keeps our table for good, also if it is the program that has loaded us.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-env-changed=RDMA_CORE_SOURCE");
    for input in [Path::new("bindings.h"), Path::new(OWN_HEADERS), &cmake_path] {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    Ok(())
}
