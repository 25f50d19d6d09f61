//! The test generation options that `run`, `test`, `mutate` and `report` share.

use super::model::{ModelArgs, ProfileArgs};
use super::replay::ReplayCommand;
use crate::cli::{CommandResult, ProjectSlot};
use crate::coverage::Goal;
use crate::diagnostic::Diagnostic;
use crate::generate::{Criterion, Request, Strategy, TestFilter};
use crate::ir::Model;
use crate::project::{GoalError, Project, create_wall_clock, instrument_for_goal};
use clap::value_parser;
use rand::TryRng;
use rand::rngs::SysRng;

#[derive(clap::Args, Clone)]
pub(crate) struct GenerateArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    pub profile: ProfileArgs,
    /// The test generation strategy [default: random; for a collaboration, its paths]
    #[arg(long, short, value_enum)]
    pub strategy: Option<Strategy>,
    /// The path coverage criterion of a collaboration [default: all-transition]
    #[arg(long, value_enum, conflicts_with = "strategy")]
    pub criterion: Option<Criterion>,
    /// The number of tests [default: 10 random ones, 100 of fuzz, or all that cover the model]
    #[arg(short = 'n', long = "tests", value_name = "N")]
    pub count: Option<u64>,
    /// Stop at a goal: transitions, 'states >= 95%', requirements, pairs, classes, boundaries, mcdc,
    /// pairwise, 'combinations(3)', 'reached(State)', 'taken(event)', 'covered("REQ")',
    /// 'holds(n == 3)', 'steps >= 1000', 'tests >= 10' or 'time >= 10min', with `and`, `or` and
    /// parentheses; `mtl test` also takes 'reliability >= 0.99'
    #[arg(long, value_name = "GOAL")]
    pub until: Option<String>,
    /// Truncate a random test after N steps, and complete it with a path to End [default: 100000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000_000))]
    pub max_steps: Option<u32>,
    /// The maximum number of steps of a postman, adaptive or mutation test
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub max_length: Option<u32>,
    /// How many more states than the model the system may have, for the strategy conformance
    /// [default: 0]
    #[arg(long, value_name = "K", allow_negative_numbers = true)]
    pub extra_states: Option<i32>,
    /// Abandon a goal after N random steps without progress [default: 2000000, or 500 per
    /// transition]
    #[arg(long, value_name = "N", requires = "until")]
    pub max_stalled_steps: Option<u64>,
    /// The same seed gives the same tests [default: random]
    #[arg(long, value_name = "S")]
    pub seed: Option<u64>,
    /// Select only test K
    #[arg(long, value_name = "K", requires = "seed", value_parser = value_parser!(u64).range(1..))]
    pub only: Option<u64>,
    /// Select every Nth test, starting from test I
    #[arg(long, value_name = "I/N", requires = "seed", conflicts_with = "only", value_parser = parse_shard)]
    pub shard: Option<TestFilter>,
}

impl GenerateArgs {
    /// Loads the model into `slot`, instrumented for the goal, and prints its diagnostics.
    pub fn load_into<'a>(&self, slot: &'a mut ProjectSlot) -> CommandResult<&'a Project> {
        let project = slot.insert(self.model.load(Default::default())?);
        if let Some(goal) = &self.until {
            instrument_for_goal(goal, &mut project.model, &project.sources, &mut project.scopes)
                .map_err(GoalError::report)?;
        }
        Ok(project)
    }

    /// Builds the request of a command that runs no system, and so rejects the `reliability` goal.
    pub fn build_offline_request(&self, model: &Model) -> CommandResult<Request> {
        let request = self.parse_request(model)?;
        if request.until.as_ref().and_then(Goal::reliability_target).is_some() {
            return Err(Diagnostic::error("the goal `reliability` needs the verdicts of a system")
                .hint("use it with `mtl test`")
                .into());
        }
        Ok(request)
    }

    pub fn parse_request(&self, model: &Model) -> CommandResult<Request> {
        let strategy = self.select_strategy(model)?;
        if self.extra_states.is_some() && strategy != Strategy::Conformance {
            return Err(Diagnostic::error("`--extra-states` is for the strategy `conformance`")
                .hint("add `--strategy conformance`")
                .into());
        }
        if self.max_length.is_some() && strategy == Strategy::Conformance {
            return Err(Diagnostic::error("`--max-length` is not for the strategy `conformance`")
                .note("a suite with shorter tests would not be complete")
                .into());
        }
        if self.max_length.is_some()
            && !strategy.is_coverage_directed()
            && strategy != Strategy::Mutation
        {
            return Err(Diagnostic::error("`--max-length` is for the strategies `postman`, `adaptive` and `mutation`")
                .hint("for shorter random tests, use `--profile 'opt(length = N)'`, or truncate them with `--max-steps`")
                .into());
        }
        Ok(Request {
            strategy,
            seed: self.seed.map_or_else(generate_seed, Ok)?,
            count: self.count,
            until: self
                .until
                .as_deref()
                .map(|goal| Goal::parse_with_clock(goal, model, create_wall_clock()))
                .transpose()?,
            max_steps: self.max_steps.map(|steps| steps as usize),
            max_length: self.max_length.map(|steps| steps as usize),
            max_stalled_steps: self.max_stalled_steps,
            extra_states: self.extra_states.unwrap_or(0),
            confidence: None,
            selection: self.only.map(TestFilter::Only).or(self.shard).unwrap_or_default(),
        })
    }

    fn select_strategy(&self, model: &Model) -> CommandResult<Strategy> {
        match (self.strategy, self.criterion, &model.collaboration) {
            (Some(strategy), ..) => Ok(strategy),
            (_, Some(criterion), Some(_)) => Ok(Strategy::Paths(criterion)),
            (_, Some(_), None) => Err(Diagnostic::error(format!(
                "`--criterion` requires a collaboration, but `{}` is a model",
                model.name
            ))
            .hint("to cover a model's transitions, use `--strategy postman`")
            .into()),
            (_, None, _) => Ok(Strategy::default_for_model(model, self.until.is_some())),
        }
    }

    /// Builds the command that reproduces one test of `request`. `subcommand` is `run` or `test`.
    pub fn build_replay_command(
        &self,
        subcommand: &str,
        model: &Model,
        request: &Request,
    ) -> ReplayCommand {
        // If the strategy's tests are independent, the options that end the suite do not affect a
        // test, and are omitted.
        let if_dependent =
            |value: Option<String>| value.filter(|_| !request.strategy.has_independent_tests());
        let is_random = request.strategy == Strategy::Random;
        // The replay omits the goal, without which a collaboration defaults to its path criterion.
        let is_implied = is_random && Strategy::default_for_model(model, false) != Strategy::Random;
        let strategy = self.strategy.or(is_implied.then_some(Strategy::Random));
        let profile = Some(self.profile.profile.clone()).filter(|name| name != "default");
        let options = [
            ("--profile", profile),
            ("--strategy", strategy.map(|strategy| strategy.name().to_owned())),
            ("--criterion", self.criterion.map(|criterion| criterion.name().to_owned())),
            ("-n", if_dependent(self.count.map(|test_count| test_count.to_string()))),
            ("--until", if_dependent(self.until.clone())),
            (
                "--max-stalled-steps",
                if_dependent(self.max_stalled_steps.map(|steps| steps.to_string())),
            ),
            ("--max-steps", self.max_steps.map(|steps| steps.to_string())),
            ("--extra-states", self.extra_states.map(|state_count| state_count.to_string())),
            ("--max-length", self.max_length.map(|steps| steps.to_string())),
        ];
        ReplayCommand::new(subcommand, &self.model, &options, request.seed)
    }

    /// Returns `true` if a strategy, criterion, `--extra-states`, test count, test filter or goal
    /// is given. The seed, the profile and the step limits do not count.
    pub fn has_selection_options(&self) -> bool {
        let has_strategy =
            self.strategy.is_some() || self.criterion.is_some() || self.extra_states.is_some();
        let has_count_or_filter =
            self.count.is_some() || self.only.is_some() || self.shard.is_some();
        has_strategy || has_count_or_filter || self.until.is_some()
    }
}

/// Returns a random seed of 53 bits, since JavaScript and `jq` would round a larger one.
pub(crate) fn generate_seed() -> CommandResult<u64> {
    let bits = SysRng.try_next_u64().map_err(|error| {
        Diagnostic::error(format!("cannot generate a random seed: {error}"))
            .hint("give one with `--seed`")
    })?;
    Ok(bits >> 11)
}

fn parse_shard(text: &str) -> Result<TestFilter, &'static str> {
    let numbers = text.split_once('/').and_then(|(shard_number, shard_count)| {
        shard_number.trim().parse().ok().zip(shard_count.trim().parse().ok())
    });
    match numbers {
        Some((shard_number, shard_count)) if (1..=shard_count).contains(&shard_number) => {
            Ok(TestFilter::Shard { first: shard_number, stride: shard_count })
        }
        _ => Err("write I/N, with I from 1 to N, like 2/4"),
    }
}
