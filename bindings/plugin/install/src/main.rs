//! `cargo install-plugin`: builds the plugin, and puts its CLAP and VST3 bundles where this user's hosts look.

use std::{
    env::{
        self,
        consts::{ARCH, DLL_PREFIX, DLL_SUFFIX, OS},
    },
    error::Error,
    fs, io,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

const USAGE: &str = "Usage: cargo install-plugin [--to FOLDER] [--debug]
  --to FOLDER  Put both bundles there, and not where hosts look
  --debug      Build with the checks, under which an allocation in the audio callback aborts the host";

fn main() -> ExitCode {
    let (mut arguments, mut folder, mut profile) = (env::args_os().skip(1), None, "release");
    while let Some(argument) = arguments.next() {
        match argument.to_str() {
            Some("--debug") => profile = "dev",
            Some("--to") if arguments.len() > 0 => folder = arguments.next().map(PathBuf::from),
            Some("-h" | "--help") => {
                println!("{USAGE}");
                return ExitCode::SUCCESS;
            }
            _ => {
                eprintln!("error: cannot use the argument {argument:?}\n{USAGE}");
                return ExitCode::from(2);
            }
        }
    }
    install(folder, profile)
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn install(folder: Option<PathBuf>, profile: &str) -> Result<(), Box<dyn Error>> {
    let program = env::current_exe()?;
    let target = program.ancestors().nth(2).ok_or("run this as `cargo install-plugin`")?;
    let mut build = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    build.args(["build", "--locked", "--package", "unbraid-plugin", "--profile", profile, "--target-dir"]).arg(target);
    if !build.status()?.success() {
        return Err("the plugin could not be built".into());
    }
    let built = target.join(if profile == "dev" { "debug" } else { profile });
    let library = built.join(format!("{DLL_PREFIX}unbraid_plugin{DLL_SUFFIX}"));
    for format in ["clap", "vst3"] {
        let folder =
            folder.clone().or_else(|| usual_folder(format)).ok_or("this user has no home; give --to FOLDER")?;
        let bundle = folder.join(format!("Unbraid.{format}"));
        write_bundle(&library, &bundle, format)
            .map_err(|error| format!("cannot write {}: {error}", bundle.display()))?;
        println!("Installed {}", bundle.display());
    }
    Ok(())
}

fn usual_folder(format: &str) -> Option<PathBuf> {
    Some(match OS {
        "windows" => Path::new(&env::var_os("LOCALAPPDATA")?).join(r"Programs\Common").join(format.to_uppercase()),
        "macos" => env::home_dir()?.join("Library/Audio/Plug-Ins").join(format.to_uppercase()),
        _ => env::home_dir()?.join(format!(".{format}")),
    })
}

fn write_bundle(library: &Path, bundle: &Path, format: &str) -> io::Result<()> {
    let code = match (OS, format) {
        ("macos", _) => bundle.join("Contents/MacOS/Unbraid"),
        (_, "clap") => bundle.into(),
        ("windows", _) => bundle.join(format!(r"Contents\{}-win\Unbraid.vst3", ARCH.replace("aarch64", "arm64"))),
        _ => bundle.join(format!("Contents/{ARCH}-{OS}/Unbraid.so")),
    };
    // A host that has the old file loaded would crash if that were written over.
    let new = code.with_extension("new");
    code.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(library, &new)?;
    fs::rename(new, code)?;
    if OS == "macos" {
        fs::write(bundle.join("Contents/Info.plist"), property_list(format))?;
        if !Command::new("codesign").args(["--force", "--sign", "-"]).arg(bundle).status()?.success() {
            return Err(io::Error::other("codesign failed"));
        }
    }
    Ok(())
}

fn property_list(format: &str) -> String {
    let entries = [
        ("Executable", "Unbraid"),
        ("Name", "Unbraid"),
        ("Identifier", &format!("unbraid.{format}")),
        ("PackageType", "BNDL"),
        ("Version", env!("CARGO_PKG_VERSION")),
    ];
    let entries = entries.map(|(key, value)| format!("<key>CFBundle{key}</key><string>{value}</string>\n")).concat();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n{entries}</dict></plist>\n")
}
