# Writes a line for each test of Minitest, test-unit and RSpec to the file that TEST_REPORT_FILE names.
# Ruby loads it before Bundler, so it must load no library.
module TestReport
  class << self
    attr_reader :runner

    def write(*fields)
      line = fields.map { |field| [field.to_s].pack("m0") }.join(" ")
      File.open(PATH, "a") { |file| file.write("#{line}\n") }
    end

    # A runner that a test starts, in this process or another, is that test's own business.
    def start(runner)
      return if @runner

      @runner = runner
      ENV.delete("TEST_REPORT_FILE")
      write("start")
    end

    def finish
      write("finish")
      @runner = nil
      ENV["TEST_REPORT_FILE"] = PATH
    end

    # With the project's own frames, which tell one failing assertion from another.
    def explain(message, backtrace)
      frames = Array(backtrace).grep_v(%r{/gems/|/lib/ruby/|^<internal:|/bin/}).first(10)
      [message.to_s, *frames].map(&:b).join("\n")
    end
  end

  PATH = ENV["TEST_REPORT_FILE"]

  module ForMinitest
    def start
      TestReport.start(self)
      super
    end

    def record(result)
      if equal?(TestReport.runner)
        status = result.skipped? ? "skipped" : result.passed? ? "passed" : "failed"
        place = result.source_location.join(":") if result.respond_to?(:source_location)
        group = result.respond_to?(:klass) ? result.klass : result.class.name
        message = result.failure && TestReport.explain(result.failure.message, result.failure.backtrace)
        TestReport.write(status, place, group, result.name, message)
      end
      super
    end

    def report
      TestReport.finish if equal?(TestReport.runner)
      super
    end
  end

  module ForTestUnit
    def run
      TestReport.start(self)
      return super unless equal?(TestReport.runner)

      faults = []
      # Faults between tests come from a class's startup or shutdown.
      flush = proc do
        faults.select(&:critical?).each { |fault| TestReport.write("error", "", "", fault.test_name, fault.message) }
        faults.clear
      end
      add_listener(Test::Unit::TestResult::FAULT) { |fault| faults << fault unless fault.label == "Notification" }
      add_listener(Test::Unit::TestCase::STARTED_OBJECT, &flush)
      add_listener(Test::Unit::TestCase::FINISHED_OBJECT) do |test|
        fault = faults.find { |each| %w[Failure Error].include?(each.label) }
        place = test.method(test.method_name).source_location&.join(":")
        name = test.name.delete_suffix("(#{test.class.name})")
        status = fault ? "failed" : faults.empty? ? "passed" : "skipped"
        message = fault ? TestReport.explain(fault.message, fault.location) : faults.first&.message
        TestReport.write(status, place, test.class.name, name, message)
        faults.clear
      end
      super.tap do
        flush.call
        TestReport.finish
      end
    end
  end

  module ForRSpec
    def start(expected, *)
      TestReport.start(self)
      @expected_examples = expected
      super
    end

    def example_finished(example)
      if equal?(TestReport.runner)
        result = example.execution_result
        status = result.status == :pending ? "skipped" : result.status
        error = result.exception
        message = error ? TestReport.explain("#{error.class}: #{error.message}", error.backtrace) : result.pending_message
        group = example.example_group.metadata[:full_description]
        # RSpec words a missing description from the last matcher, so it changes with the result.
        name = example.metadata[:description_args].join(" ").then { |text| text.empty? ? "example" : text }
        TestReport.write(status, example.location_rerun_argument, group, name, message)
      end
      super
    end

    def notify_non_example_exception(error, context)
      if TestReport.runner.nil? || equal?(TestReport.runner)
        message = TestReport.explain("#{error.class}: #{error.message}", error.backtrace)
        TestReport.write("unloadable", context[/loading (.+)\.$/, 1], "", context, message)
      end
      super
    end

    def finish
      TestReport.finish if equal?(TestReport.runner) && examples.size >= @expected_examples
      super
    end
  end

  module ForRakeTask
    attr_reader :was_executed

    def execute(*)
      @was_executed = true
      super
    end
  end

  # Stands for a tool that is not installed. It takes any settings, and defines no task.
  module MissingTool
    %i[const_missing method_missing].each { |name| define_singleton_method(name) { |*| self } }
  end

  # Tools for style and documents, by the library that a Rakefile loads. The tests' tasks do without them.
  TOOLS = {
    "rubocop" => :RuboCop, "standard" => :Standard, "yard" => :YARD, "reek" => :Reek, "steep" => :Steep,
    "appraisal" => :Appraisal, "github_changelog_generator" => :GitHubChangelogGenerator
  }.freeze

  module ForRakefile
    private

    def require(library)
      from = caller_locations(1, 1).first.path
      super
    rescue LoadError
      name = TOOLS[library.to_s.split("/").first]
      raise unless name && from.match?(/(rakefile(\.rb)?|\.rake)\z/i)

      Object.const_set(name, MissingTool) unless Object.const_defined?(name)
      false
    end
  end

  module ForRake
    def load_rakefile
      TOPLEVEL_BINDING.receiver.extend(ForRakefile)
      super
    end

    def top_level
      super
    rescue Exception
      wanted = top_level_tasks.map { |name| lookup(name) }.compact.flat_map { |task| [task, *task.all_prerequisite_tasks] }
      left = wanted.reject { |task| task.was_executed || task.actions.empty? || task.is_a?(Rake::FileTask) }
      $stderr.puts("rake stopped before #{left.first.name}") if left.any?
      has_own_steps = wanted.any? { |task| task.name == "default" && task.actions.any? }
      $stderr.puts("rake stopped before the end of its default task") if has_own_steps
      raise
    end
  end

  HOOKS = {
    "Minitest::CompositeReporter" => ForMinitest,
    "Test::Unit::UI::TestRunnerMediator" => ForTestUnit,
    "RSpec::Core::Reporter" => ForRSpec,
    "Rake::Task" => ForRakeTask,
    "Rake::Application" => ForRake
  }.freeze

  if PATH
    name = Module.instance_method(:name)
    TracePoint.new(:end) { |point| HOOKS[name.bind(point.self).call]&.then { |hook| point.self.prepend(hook) } }.enable
  end
end
