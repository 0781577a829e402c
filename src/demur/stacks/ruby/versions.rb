# Compares the installed gems, which Ruby loads without Bundler, with the versions that the Gemfile asks for.
# It fails if the product's own gems differ, and tells of any other.
require "bundler"

TOOLS = /\A(bundler|rubocop|standard|yard|rdoc|reek|steep|appraisal)\b/ # which the tests do not load
wanted = Bundler.definition.dependencies.select(&:should_include?)
own, listed = wanted.partition { |gem| gem.source.is_a?(Bundler::Source::Path) }
shipped = own.flat_map { |gem| gem.source.specs.search(gem.name).flat_map(&:runtime_dependencies) }
listed = listed.reject { |gem| gem.name.match?(TOOLS) }
# A library's Gemfile lists only what develops it.
is_library = own.any? { |gem| gem.source.is_a?(Bundler::Source::Gemspec) }
shipped += listed.select { |gem| gem.groups.include?(:default) } unless is_library

unfit = lambda do |gems|
  gems.map do |gem|
    version = Gem::Specification.find_all_by_name(gem.name).map(&:version).max
    next if version.nil? || own.any? { |each| each.name == gem.name }
    next "#{gem.name} #{version} (not the one from git)" if gem.respond_to?(:source) && gem.source.is_a?(Bundler::Source::Git)

    "#{gem.name} #{version} (not #{gem.requirement})" unless gem.requirement.satisfied_by?(version)
  end.compact.uniq
end

abort "The project cannot use the installed #{unfit[shipped].join(", ")}" if unfit[shipped].any?
others = unfit[listed]
ruby = Gem::Requirement.new(Bundler.definition.ruby_version&.versions || [])
others << "Ruby #{RUBY_VERSION} (not #{ruby})" unless ruby.satisfied_by?(Gem.ruby_version)
puts "The tests run with the installed #{others.join(", ")}" if others.any?
