//! `strands models`.

use clap::builder::PossibleValuesParser;
use strands_harness::{Error, PROVIDERS, Result, Setup, list_models};

use crate::console;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// By default, those that the configuration enables
    #[arg(value_name = "PROVIDER", value_parser = PossibleValuesParser::new(PROVIDERS))]
    providers: Vec<String>,
}

pub(super) async fn run(args: Args, setup: &Setup) -> Result<()> {
    let enabled = setup.config.providers.as_ref().map(|providers| providers.enabled.clone());
    let providers = if args.providers.is_empty() { enabled.unwrap_or_default() } else { args.providers };
    if providers.is_empty() {
        return Err(Error::new("no provider is named or enabled")
            .hint(format!("run `strands models PROVIDER` with one of {}", PROVIDERS.join(", "))));
    }
    for provider in &providers {
        list_models(setup, provider).await?.iter().try_for_each(|model| console::say(model))?;
    }
    Ok(())
}
