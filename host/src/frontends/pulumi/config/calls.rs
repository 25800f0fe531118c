//! The engine's calls about the provider itself: which package it is, its schema and its configuration.

use std::sync::Arc;

use super::packaged;
use crate::frontends::pulumi::process::Process;
use crate::frontends::pulumi::proto::parameterize_request::Parameters;
use crate::frontends::pulumi::proto::*;
use crate::frontends::pulumi::resources::{check_failures, ignored_paths};
use crate::frontends::pulumi::{config, engine, schema, wire};
use crate::kinds::package::Package;
use crate::model::Result;
use crate::output::Log;
use crate::provider::Provider;
use crate::support::background::blocking;
use crate::support::background::lock;

impl Process {
    fn package(&self) -> Option<Arc<Package>> {
        lock(&self.package).clone()
    }

    /// Sends the engine a warning about no resource. A text that was sent before is left out.
    async fn announce(&self, text: Option<String>) {
        let Some(text) = text.filter(|text| lock(&self.memory).announced.insert(text.clone())) else { return };
        let (log, messages) = Log::open();
        let engine = lock(&self.engine).clone();
        log.warn(text);
        drop(log);
        engine::forward(engine, "", messages).await;
    }

    /// Answers Parameterize, which makes this the provider of one package.
    pub async fn become_package(&self, request: ParameterizeRequest) -> Result<ParameterizeResponse> {
        let is_being_added = matches!(request.parameters, Some(Parameters::Args(_)));
        let project = self.services.project.clone();
        let package = Arc::new(blocking(move || packaged::load(request.parameters, &project)).await?);
        if is_being_added {
            self.announce(package.describe_permissions(None)).await;
        }
        *lock(&self.package) = Some(package.clone());
        Ok(ParameterizeResponse { name: package.name.clone(), version: package.version.clone() })
    }

    pub fn schema(&self) -> Result<serde_json::Value> {
        self.package().map_or_else(|| Ok(self.dialect.package_schema()), |package| schema::of_package(&package))
    }

    /// Answers CheckConfig. The inputs go back as they came, so that the engine can mark their secrets again by key.
    pub async fn check_own_config(&self, request: CheckRequest) -> Result<CheckResponse> {
        let given = wire::decode(request.news.clone())?;
        let Some(package) = self.package() else {
            let failures = check_failures(&config::check(&given, self.dialect).1);
            return Ok(CheckResponse { inputs: Some(request.news.unwrap_or_default()), failures });
        };
        let (inputs, mistakes) = packaged::check(&package, given);
        let project = self.services.project.clone();
        self.announce(blocking(move || Ok(packaged::edit_warning(&package, &project))).await?).await;
        Ok(CheckResponse { inputs: Some(wire::encode(inputs, true)), failures: check_failures(&mistakes) })
    }

    pub async fn diff_own_config(&self, request: DiffRequest) -> Result<DiffResponse> {
        let old = wire::decode(request.old_inputs.or(request.olds))?;
        let new = wire::decode(request.news)?;
        let ignored = ignored_paths(&request.ignore_changes)?;
        let Some(package) = self.package() else { return Ok(config::diff(&old, &new, &ignored, self.dialect)) };
        let (response, more_asked) = packaged::diff(&package, &old, &new, &ignored)?;
        self.announce(more_asked).await;
        Ok(response)
    }

    /// Answers Configure: takes the configuration, and loads the policies.
    pub fn take_config(&self, request: ConfigureRequest) -> Result<()> {
        self.accepts_secrets.store(request.accept_secrets, std::sync::atomic::Ordering::Relaxed);
        let given = wire::decode(request.args)?;
        let project = &self.services.project;
        let configured = match self.package() {
            Some(package) => packaged::apply(&package, &given, project)?,
            None => config::apply(&given, self.dialect, project)?,
        };
        *lock(&self.provider) = Some(Arc::new(Provider::configure(self.services.clone(), configured)));
        Ok(())
    }
}
