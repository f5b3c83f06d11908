# shellcheck shell=bash
# Build tools for Java, C, Ruby and bun. Debian's jars in /usr/share/maven-repo stand in for a registry.
debian_packages bundler cmake junit4 libmaven-clean-plugin-java libmaven-compiler-plugin-java \
    libmaven-resources-plugin-java libsurefire-java make maven meson default-jdk-headless rake \
    ruby-minitest ruby-rspec ruby-test-unit
conda_forge bun=1.3.11 gradle=9.3.1
