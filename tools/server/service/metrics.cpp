#include "kiln/server/service/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <utility>
#include <vector>

namespace kiln::server {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

class Scrape {
 public:
  void counter(const char* name, const char* help, double value, Labels labels = {}) {
    add({name, help, MetricType::Counter}, {.label = std::move(labels), .counter = {value}});
  }
  void gauge(const char* name, const char* help, double value, Labels labels = {}) {
    add({name, help, MetricType::Gauge}, {.label = std::move(labels), .gauge = {value}});
  }
  void histogram(const char* name, const char* help, const prometheus::Histogram& values, Labels labels) {
    add({name, help, MetricType::Histogram},
        {.label = std::move(labels), .histogram = values.Collect().histogram});
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  void add(MetricFamily family, ClientMetric metric) {
    const auto known = std::ranges::find(families_, family.name, &MetricFamily::name);
    (known != families_.end() ? *known : families_.emplace_back(std::move(family)))
        .metric.push_back(std::move(metric));
  }

  std::vector<MetricFamily> families_;
};

ClientMetric::Label label_of(Status status) { return {"status", std::to_string(static_cast<int>(status))}; }

double resident_bytes() {
  double total_pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

void add_server(Scrape& scrape, const Environment& environment) {
  const Monitor& monitor = environment.monitor;
  for (const auto& [key, count] : monitor.call_counts()) {
    const auto& [protocol, method, status] = key;
    scrape.counter("kiln_calls_total", "Calls of any kind that have ended.", count,
                   {{"protocol", std::string(protocol)}, {"call", std::string(method)}, label_of(status)});
  }
  scrape.counter("kiln_loads_total", "Files that have been loaded.", monitor.loads);
  scrape.counter("kiln_load_failures_total", "Files that did not load.", monitor.failed_loads);
  scrape.counter("kiln_dropped_answers_total", "Answers that their clients did not take in time.",
                 monitor.dropped_answers);
  scrape.gauge("kiln_http_connections", "HTTP connections that are open.", monitor.http_connections);
  scrape.gauge("kiln_grpc_calls", "gRPC calls and streams that are open.", monitor.grpc_calls);
  scrape.gauge("kiln_memory_bytes", "Memory that requests, sequences and contexts hold.",
               environment.memory.used());
  scrape.gauge("kiln_memory_limit_bytes", "The most that they may hold.",
               environment.settings.most_memory_bytes);
  scrape.gauge("process_resident_memory_bytes", "Resident memory, with the weights.", resident_bytes());
}

void add_queues(Scrape& scrape, const Model& model) {
  const Labels labels{{"model", as_utf8(model.name())}};
  const Scheduler::Load inferences = model.scheduler.load();
  const Generator::Load generations = model.generator.load();
  scrape.gauge("kiln_waiting_requests", "Requests in the queue.", inferences.waiting + generations.waiting,
               labels);
  scrape.gauge("kiln_runs", "Contexts that are running.", inferences.running, labels);
  scrape.gauge("kiln_open_sequences", "Sequences that are open.", inferences.sequences, labels);
  scrape.gauge("kiln_busy_slots", "Slots of the cache that generations hold.", generations.running, labels);
}

void add_version(Scrape& scrape, const Statistics& statistics) {
  const Labels labels{{"model", as_utf8(statistics.model)}, {"version", statistics.version}};
  const Statistics::Counts counts = statistics.counts();
  scrape.counter("kiln_requests_total", "Requests to run a model that have ended, well or not.",
                 counts.successes.count + counts.failures.count, labels);
  for (const auto& [status, count] : counts.failures_by_status)
    scrape.counter("kiln_request_failures_total", "Those that have failed.", count,
                   {labels[0], labels[1], label_of(status)});
  scrape.counter("kiln_prompt_tokens_total", "Tokens of prompts that have been read.", counts.prompt_tokens,
                 labels);
  scrape.counter("kiln_generated_tokens_total", "Tokens that have been generated.", counts.generated_tokens,
                 labels);
  scrape.histogram("kiln_request_seconds", "From a request's header to its answer.",
                   statistics.request_seconds, labels);
  scrape.histogram("kiln_queue_seconds", "The wait of each request that was served.",
                   statistics.queue_seconds, labels);
  scrape.histogram("kiln_compute_seconds", "The time of each run.", statistics.compute_seconds, labels);
  scrape.histogram("kiln_batch_size", "The rows of each run.", statistics.batch_sizes, labels);
}

}  // namespace

std::string metrics_text(const Environment& environment, const Catalogue& catalogue) {
  Scrape scrape;
  add_server(scrape, environment);
  for (const auto& model : catalogue.all()) add_queues(scrape, *model);
  for (const auto& statistics : environment.monitor.all_statistics()) add_version(scrape, *statistics);
  return scrape.text();
}

}  // namespace kiln::server
