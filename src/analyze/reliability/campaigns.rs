//! Reconstructs the campaigns that results come from: which tests each planned, and their order.

use super::missing_tests;
use crate::execute::results::ResultRecord;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

/// The campaigns of random tests whose size was fixed in advance, or decided by a sequential test.
#[derive(Default)]
pub struct Campaigns {
    /// Keyed by profile index and seed. Campaigns of one seed share their tests.
    by_seed: IndexMap<(usize, u64), Vec<Campaign>>,
    /// The seed and the index of each file's first campaign, keyed by file and profile index.
    first_in_file: FxHashMap<(String, usize), (u64, usize)>,
}

pub struct Campaign {
    pub design: CampaignDesign,
    /// The campaign's tests have the ids `1..=max_id`.
    pub max_id: u64,
    /// Whether another campaign precedes this one in some file.
    pub has_predecessor: bool,
    /// Whether some of its tests ran with the current version of the model.
    pub is_current: bool,
    /// The maximum test count that a result records. A sequential campaign has ended at this id.
    final_id: Option<u64>,
    /// For [`CampaignDesign::Inferred`], the ids in the order of their lines.
    ids: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CampaignDesign {
    Fixed,
    /// A campaign of saved tests, each shard of which records only its own maximum id.
    Saved {
        shard_count: u64,
    },
    Sequential,
    /// Version 1 of the results format records no campaign, so the size is inferred from the ids.
    Inferred,
}

impl Campaigns {
    /// Registers the result of a random test. Has no effect if a coverage goal or `--only` selected
    /// the test, or if `record` lacks a seed, an id or the planned size of its campaign.
    pub fn register(
        &mut self,
        profile: usize,
        file: &str,
        record: &ResultRecord,
        is_current: bool,
    ) {
        let (Some(seed), Some(id), Some(design)) =
            (record.test.seed, record.test.id, read_design(record))
        else {
            return;
        };
        let test_count = record.campaign.as_ref().and_then(|campaign| campaign.count);
        let max_id = test_count.unwrap_or(id);
        let campaigns = self.by_seed.entry((profile, seed)).or_default();
        let existing = campaigns.iter().position(|campaign| campaign.includes(design, max_id));
        let index = existing.unwrap_or_else(|| {
            campaigns.push(Campaign {
                design,
                max_id,
                has_predecessor: false,
                is_current,
                final_id: None,
                ids: Vec::new(),
            });
            campaigns.len() - 1
        });
        let first_campaign =
            self.first_in_file.entry((file.to_owned(), profile)).or_insert((seed, index));
        let campaign = &mut campaigns[index];
        campaign.max_id = campaign.max_id.max(max_id);
        campaign.has_predecessor |= *first_campaign != (seed, index);
        campaign.is_current |= is_current;
        campaign.final_id = campaign.final_id.max(test_count);
        if design == CampaignDesign::Inferred {
            campaign.ids.push(id);
        }
    }

    /// Returns each seed that has campaigns under `profile`, together with those campaigns.
    pub fn list_by_seed(&self, profile: usize) -> impl Iterator<Item = (u64, &[Campaign])> {
        let entries = self.by_seed.iter().filter(move |((index, _), _)| *index == profile);
        entries.map(|(&(_, seed), campaigns)| (seed, &campaigns[..]))
    }
}

impl Campaign {
    /// Returns `true` for a sequential campaign that was stopped before it ended.
    pub fn is_unfinished(&self) -> bool {
        self.design == CampaignDesign::Sequential && self.final_id != Some(self.max_id)
    }

    /// For [`CampaignDesign::Inferred`], returns the number of absent ids if they all belong to
    /// entirely absent shards or to the ends of shards. Returns 0 in every other case.
    pub fn count_absent_shard_tests(&self) -> u64 {
        if self.design != CampaignDesign::Inferred
            || missing_tests::count_missing_tests(&self.ids) > 0
        {
            return 0;
        }
        let distinct_ids: rustc_hash::FxHashSet<_> = self.ids.iter().collect();
        self.max_id.saturating_sub(distinct_ids.len() as u64)
    }

    fn includes(&self, design: CampaignDesign, max_id: u64) -> bool {
        self.design == design
            && match design {
                CampaignDesign::Fixed => self.max_id == max_id,
                CampaignDesign::Saved { shard_count } => {
                    self.max_id.abs_diff(max_id) < shard_count.max(1)
                }
                CampaignDesign::Sequential | CampaignDesign::Inferred => true,
            }
    }
}

fn read_design(record: &ResultRecord) -> Option<CampaignDesign> {
    match &record.campaign {
        Some(campaign) if campaign.only => None,
        Some(campaign) if campaign.confidence.is_some() => Some(CampaignDesign::Sequential),
        _ if record.test.until.is_some() => None,
        Some(campaign) if campaign.saved => Some(CampaignDesign::Saved {
            shard_count: campaign.shard.map_or(1, |(_, shard_count)| shard_count),
        }),
        Some(campaign) => campaign.count.map(|_| CampaignDesign::Fixed),
        None => Some(CampaignDesign::Inferred),
    }
}
