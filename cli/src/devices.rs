//! `ferry devices`.

use std::process::ExitCode;

use clap::Args;
use comfy_table::{Table, presets};
use ferry_plugin::DeviceInfo;
use ferry_runtime::PluginSurvey;
use serde_json::{Map, Value, json};

#[derive(Args)]
#[command(after_help = "Example:\n  ferry devices --verbose")]
pub struct Options {
    /// Also show all that the driver says of each device
    #[arg(long, short)]
    verbose: bool,
    /// Print everything as JSON
    #[arg(long, conflicts_with = "verbose")]
    json: bool,
}

pub fn list(options: &Options) -> ExitCode {
    let plugins = ferry_runtime::survey();
    if options.json {
        println!("{:#}", Value::from_iter(plugins.iter().map(to_json)));
        return ExitCode::SUCCESS;
    }
    println!("{}", table(&plugins));
    if options.verbose {
        plugins.iter().for_each(print_details);
    }
    for PluginSurvey { kind, devices, .. } in &plugins {
        if let Err(reason) = devices {
            println!("\nNo {kind} device: {}", reason.to_string().replace('\n', "\n  "));
        }
    }
    ExitCode::SUCCESS
}

fn print_details(PluginSurvey { kind, devices, .. }: &PluginSurvey) {
    for (index, device) in devices.iter().flatten().enumerate() {
        println!("\n{kind} {index}: {}\n  UID: {}", device.name, device.uid);
        device.details.iter().for_each(|(label, value)| println!("  {label}: {value}"));
    }
}

fn table(plugins: &[PluginSurvey]) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(["Kind", "Device", "Processor", "Memory"]);
    for plugin in plugins {
        for device in plugin.devices.iter().flatten() {
            let memory = format!("{:.1} GiB", device.memory_bytes as f64 / f64::from(1 << 30));
            table.add_row([plugin.kind.name(), &device.name, &device.processor, &memory]);
        }
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

fn to_json(plugin: &PluginSurvey) -> Value {
    let describe = |device: &DeviceInfo| {
        let details = device.details.iter().map(|(label, value)| (label.clone(), json!(value)));
        json!({
            "name": device.name,
            "processor": device.processor,
            "uid": device.uid,
            "memory_bytes": device.memory_bytes,
            "details": Map::from_iter(details),
        })
    };
    json!({
        "kind": plugin.kind.name(),
        "devices": Value::from_iter(plugin.devices.iter().flatten().map(describe)),
        "absent_because": plugin.devices.as_ref().err().map(ToString::to_string),
    })
}
