//! Local commands, over gRPC.

use std::time::Duration;

use wasmcmd_tests::rpc::{Provider, QuietEngine, serve_engine};

use crate::{Bench, LOCAL, OURS, PEER, timed};

/// In MiB: the provider's peak, and what each supervisor holds that isn't shared with it.
fn memory(provider: &Provider) -> f64 {
    let kibibytes = |(index, id): (usize, &String)| {
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        let key = if index == 0 { "VmHWM:" } else { "RssAnon:" };
        status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse::<f64>().ok()).unwrap()
    };
    provider.family().iter().enumerate().map(kibibytes).sum::<f64>() / 1024.0
}

impl Bench {
    pub async fn local(&self) {
        let launch =
            async |side: usize, _| timed(Provider::launch(&self.programs[side], &self.project, &self.engine)).await;
        self.compare("Launch to first answer", 0.12, 41, launch).await;

        let providers = [self.provider(OURS).await, self.provider(PEER).await];
        let first = async |side: usize| {
            providers[side].resource(LOCAL, 0).check_and_create(&self.command(side, "true", "1.0.0")).await.unwrap()
        };
        let (old, changed) =
            ([first(OURS).await, first(PEER).await], [OURS, PEER].map(|side| self.command(side, "true", "1.1.0")));
        let diff = async |providers: &[Provider; 2], side: usize| {
            let mut resource = providers[side].resource(LOCAL, 0);
            timed(async {
                let checked = resource.check(&changed[side]).await;
                assert!(resource.diff(&old[side], checked).await.unwrap());
            })
            .await
        };
        self.compare("Check and Diff", 0.6, 2001, async |side, _| diff(&providers, side).await).await;
        let slow = serve_engine(QuietEngine { delay: Duration::from_millis(1), ..QuietEngine::default() });
        let start = async |side: usize| Provider::configured(&self.programs[side], &self.project, &slow).await;
        let waiting = [start(OURS).await, start(PEER).await];
        // An engine has other work between two calls about one resource.
        let apart = async |side, _| (diff(&waiting, side).await, tokio::time::sleep(Duration::from_millis(3)).await).0;
        self.compare("Check and Diff, with an engine that takes 1 ms for a log line", 1.0, 501, apart).await;

        let create = |side: usize, number: usize| {
            let (mut resource, inputs) = (providers[side].resource(LOCAL, number), old[side].inputs.clone());
            async move { resource.create(inputs).await.unwrap() }
        };
        self.compare("Create with `true`", 0.9, 2001, async |side, round| timed(create(side, round)).await).await;
        let many = async |side: usize, _| {
            timed((0..500).map(|number| create(side, number)).collect::<tokio::task::JoinSet<_>>().join_all()).await
        };
        self.compare("Create, 500 at once", 0.75, 11, many).await;
        let peak = async |side, _| self.many_resources(side, 1000).await.1;
        self.compare("Peak memory over 1,000 resources, MiB", 0.4, 3, peak).await;
    }

    /// Milliseconds for each resource, and peak memory.
    pub async fn many_resources(&self, side: usize, count: usize) -> (f64, f64) {
        let (provider, inputs) = (self.provider(side).await, self.command(side, "true", "1.0.0"));
        let all = async {
            for number in 0..count {
                provider.resource(LOCAL, number).check_and_create(&inputs).await.unwrap();
            }
        };
        (timed(all).await / count as f64, memory(&provider))
    }
}
