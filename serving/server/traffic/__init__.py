"""The scores and missing rates of what a widedeep export is asked, for the metrics page.

A request only adds rows to a sample. A scrape runs that sample through the graph, and counts.
"""
