//! Prints a suite. Several threads generate and format random tests in batches, which are committed
//! in order of id, so the output and the summary do not depend on the number of threads.

use super::{Output, Printer};
use crate::coverage::{Coverage, CoverageItem};
use crate::generate::{
    Case, GenerationError, Generator, RandomWalk, Request, Strategy, Suite, SuiteProgress, Summary,
};
use crate::generate::{TestSummarizer, TestSummary};
use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};

/// The destination of formatted tests.
pub trait Sink {
    /// Writes complete tests. `stream_index` is an index into [`Output::streams`].
    fn write(&mut self, stream_index: usize, bytes: &[u8]) -> io::Result<()>;

    /// Called after each batch.
    fn report_progress(&mut self, _: &SuiteProgress) {}
}

pub struct WriteOutcome<'m> {
    pub summary: Summary<'m>,
    /// The error that ended the suite early. The tests before it have been printed.
    pub error: Option<GenerationError>,
}

/// The target number of steps in a batch: enough to amortize the channel overhead, and few enough
/// to fit the CPU cache.
const PRINTING_BATCH_STEPS: u64 = 1 << 13;
/// The target number of steps in a batch if the tests are only counted.
const COUNTING_BATCH_STEPS: u64 = 1 << 17;

/// The number of steps that are generated on the calling thread before workers are started.
const MIN_PARALLEL_STEPS: u64 = 1 << 15;

impl<'g> Generator<'g> {
    pub(crate) fn write_suite(
        &'g self,
        request: &'g Request,
        output: &Output,
        thread_count: usize,
        sink: &mut dyn Sink,
    ) -> io::Result<WriteOutcome<'g>> {
        let mut suite = self.suite(request);
        let is_parallel = request.strategy == Strategy::Random && thread_count > 1;
        let mut error = write_single_threaded(
            &mut suite,
            output,
            if is_parallel { MIN_PARALLEL_STEPS } else { u64::MAX },
            output.build_headers(),
            sink,
        )?;
        if suite.next_id().is_some() {
            error = self.write_in_parallel(&mut suite, request, output, thread_count, sink)?;
        }
        Ok(WriteOutcome { summary: suite.finish(), error })
    }

    fn write_in_parallel(
        &'g self,
        suite: &mut Suite<'g>,
        request: &'g Request,
        output: &Output,
        thread_count: usize,
        sink: &mut dyn Sink,
    ) -> io::Result<Option<GenerationError>> {
        let (order_sender, order_receiver) = channel();
        let work_queue =
            &Mutex::new(WorkQueue { next_index: suite.progress.test_count, order_sender });
        let mut has_spawn_failed = false;
        let result = std::thread::scope(|scope| {
            let mut worker_channels = Vec::new();
            for worker_index in 0..thread_count {
                let ((batch_sender, batch_receiver), (recycle_sender, recycled_batches)) =
                    (sync_channel(4), channel());
                let (coverage, summarizer) =
                    (suite.progress.coverage.clone(), suite.progress.summarizer);
                let run_worker = move || {
                    Worker::new(
                        self,
                        request,
                        output,
                        coverage,
                        summarizer,
                        batch_sender,
                        recycled_batches,
                    )
                    .run(worker_index, work_queue)
                };
                has_spawn_failed = crate::spawn_with_large_stack(scope, run_worker).is_err();
                if has_spawn_failed {
                    return Ok(None);
                }
                worker_channels.push((batch_receiver, recycle_sender));
            }
            // Returning drops the channels, which stops the workers.
            while let Ok(worker_index) = order_receiver.recv() {
                let (batch_receiver, recycle_sender) = &worker_channels[worker_index];
                loop {
                    let mut batch = batch_receiver.recv().map_err(io::Error::other)?;
                    batch.commit(suite, sink)?;
                    if suite.next_id().is_none() {
                        return Ok(None);
                    }
                    if batch.error.is_some() {
                        return Ok(batch.error.take());
                    }
                    let ends_range = batch.ends_range;
                    drop(recycle_sender.send(batch));
                    if ends_range {
                        break;
                    }
                }
            }
            Ok(None)
        });
        // If a thread could not be spawned, resources are too scarce to rely on the others.
        if has_spawn_failed {
            write_single_threaded(suite, output, u64::MAX, Vec::new(), sink)
        } else {
            result
        }
    }
}

/// Prints on this thread until the suite is complete or has at least `max_steps` steps. `streams`
/// has the bytes to write before the first test. Returns the error that ended the suite, if any.
fn write_single_threaded(
    suite: &mut Suite,
    output: &Output,
    max_steps: u64,
    mut streams: Vec<Vec<u8>>,
    sink: &mut dyn Sink,
) -> io::Result<Option<GenerationError>> {
    let mut printer = output.create_printer();
    streams.resize(output.streams().len(), Vec::new());
    loop {
        let flush_step_count = suite.progress.step_count + select_batch_steps(output);
        let stop_outcome = loop {
            match suite.next_case() {
                Ok(Some(case)) => printer.print(case, &mut streams),
                other => break Some(other.err()),
            }
            if suite.progress.step_count >= flush_step_count.min(max_steps)
                || exceeds_batch_bytes(&streams)
            {
                break (suite.progress.step_count >= max_steps).then_some(None);
            }
        };
        for (stream_index, bytes) in streams.iter_mut().enumerate() {
            sink.write(stream_index, bytes)?;
            bytes.clear();
        }
        sink.report_progress(suite.progress());
        if let Some(error) = stop_outcome {
            return Ok(error);
        }
    }
}

fn select_batch_steps(output: &Output) -> u64 {
    if output.streams().is_empty() { COUNTING_BATCH_STEPS } else { PRINTING_BATCH_STEPS }
}

/// Returns `true` if a stream exceeds 4 MiB, which a few steps with large values can cause.
fn exceeds_batch_bytes(streams: &[Vec<u8>]) -> bool {
    streams.iter().any(|bytes| bytes.len() > 4 << 20)
}

/// Assigns ranges of test indices to workers, and sends the order of assignment to the writer,
/// which is the thread that commits the batches.
struct WorkQueue {
    next_index: u64,
    order_sender: Sender<usize>,
}

#[derive(Default)]
struct Batch {
    tests: Vec<GeneratedTest>,
    /// The items that each test was the first of its worker to cover. They include every item that
    /// is new to the suite, because a worker generates its tests in order.
    new_items: Vec<CoverageItem>,
    streams: Vec<Vec<u8>>,
    /// For each test, the length of each stream after it.
    stream_lengths: Vec<usize>,
    step_count: u64,
    error: Option<GenerationError>,
    /// Whether this is the last batch of the worker's current range of indices.
    ends_range: bool,
}

struct GeneratedTest {
    summary: TestSummary,
    /// The end of this test's range in `Batch::new_items`.
    new_items_end: u32,
}

impl Batch {
    /// Counts and writes the tests of the batch, up to the one that completes `suite`.
    fn commit(&self, suite: &mut Suite, sink: &mut dyn Sink) -> io::Result<()> {
        let (mut committed_count, mut new_items_start) = (0, 0);
        let has_goal = suite.progress.goal.is_some();
        for test in &self.tests {
            if has_goal && suite.next_id().is_none() {
                break;
            }
            suite.progress.record_test(
                test.summary,
                &self.new_items[new_items_start..test.new_items_end as usize],
            );
            (committed_count, new_items_start) = (committed_count + 1, test.new_items_end as usize);
        }
        for (stream_index, bytes) in self.streams.iter().enumerate().filter(|_| committed_count > 0)
        {
            sink.write(
                stream_index,
                &bytes[..self.stream_lengths
                    [(committed_count - 1) * self.streams.len() + stream_index]],
            )?;
        }
        sink.report_progress(&suite.progress);
        Ok(())
    }

    fn clear(&mut self) {
        self.tests.clear();
        self.new_items.clear();
        self.streams.iter_mut().for_each(Vec::clear);
        self.stream_lengths.clear();
        self.step_count = 0;
    }
}

struct Worker<'g> {
    request: &'g Request,
    summarizer: TestSummarizer<'g>,
    walk: RandomWalk<'g>,
    case: Case,
    coverage: Coverage<'g>,
    printer: Printer<'g>,
    batch_steps: u64,
    stream_count: usize,
    batch_sender: SyncSender<Batch>,
    recycled_batches: Receiver<Batch>,
}

impl<'g> Worker<'g> {
    fn new(
        generator: &'g Generator<'g>,
        request: &'g Request,
        output: &'g Output,
        coverage: Coverage<'g>,
        summarizer: TestSummarizer<'g>,
        batch_sender: SyncSender<Batch>,
        recycled_batches: Receiver<Batch>,
    ) -> Self {
        Worker {
            request,
            summarizer,
            walk: RandomWalk::new(generator, request),
            case: Case::default(),
            coverage,
            printer: output.create_printer(),
            batch_steps: select_batch_steps(output),
            stream_count: output.streams().len(),
            batch_sender,
            recycled_batches,
        }
    }

    /// Runs until no id is left, a test has a runtime error, or the writer has dropped the channel.
    fn run(mut self, worker_index: usize, work_queue: &Mutex<WorkQueue>) -> Option<()> {
        let (mut test_count, mut step_count) = (0, 0);
        loop {
            let range_length =
                (test_count * self.batch_steps / step_count.max(1)).clamp(1, test_count + 1);
            let indices = {
                let mut work_queue = work_queue.lock().ok()?;
                work_queue.order_sender.send(worker_index).ok()?;
                work_queue.next_index += range_length;
                work_queue.next_index - range_length..work_queue.next_index
            };
            step_count += self.generate_range(indices)?;
            test_count += range_length;
            if test_count > 1 << 32 {
                (test_count, step_count) = (test_count / 2, step_count / 2);
            }
        }
    }

    /// Generates and sends the tests at `indices`. Returns their number of steps, or `None` if the
    /// worker must stop.
    fn generate_range(&mut self, indices: Range<u64>) -> Option<u64> {
        let (mut batch, mut step_count) = (self.take_empty_batch(), 0);
        let mut is_last = false;
        for index in indices {
            if batch.step_count > 4 * self.batch_steps || exceeds_batch_bytes(&batch.streams) {
                batch.ends_range = false;
                self.batch_sender
                    .send(std::mem::replace(&mut batch, self.take_empty_batch()))
                    .ok()?;
            }
            let id = self.request.selection.id_at(index).filter(|&id| id <= self.request.last_id());
            let result = id.map(|id| self.walk.generate_test(id, &mut self.case));
            if !matches!(result, Some(Ok(()))) {
                (batch.error, is_last) = (result.and_then(Result::err), true);
                break;
            }
            self.add_case(&mut batch);
            step_count += self.case.test.len() as u64;
        }
        batch.ends_range = true;
        self.batch_sender.send(batch).ok()?;
        (!is_last).then_some(step_count)
    }

    fn add_case(&mut self, batch: &mut Batch) {
        self.coverage.add_test(&self.case.test, &mut batch.new_items);
        self.printer.print(&self.case, &mut batch.streams);
        batch.stream_lengths.extend(batch.streams.iter().map(Vec::len));
        batch.tests.push(GeneratedTest {
            summary: self.summarizer.summarize(&self.case),
            new_items_end: batch.new_items.len() as u32,
        });
        batch.step_count += self.case.test.len() as u64;
    }

    fn take_empty_batch(&self) -> Batch {
        let mut batch = self.recycled_batches.try_recv().unwrap_or_default();
        batch.clear();
        batch.streams.resize(self.stream_count, Vec::new());
        batch
    }
}
