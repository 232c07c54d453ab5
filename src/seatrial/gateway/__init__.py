"""The sandbox's one door: model relay, tools and recorder."""
