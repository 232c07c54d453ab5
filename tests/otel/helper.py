"""OTLP's JSON is protobuf's, but for ids, which are in hex and not in base64."""

import base64
import json
import re

from google.protobuf import json_format
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

ID = re.compile(r'("(?:traceId|spanId|parentSpanId)": ?")([^"]*)')


def parsed(line):
    """The spans of one line, through the protobuf definitions, which refuse any unknown field."""
    text = ID.sub(lambda found: found[1] + base64.urlsafe_b64encode(bytes.fromhex(found[2])).decode(), line)
    request = json_format.Parse(text, ExportTraceServiceRequest())
    return list(request.resource_spans[0].scope_spans[0].spans)


def attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


class Collector:
    """Spans from the real SDK, written a span a line."""

    def __init__(self):
        self._memory = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self._memory))
        self._tracer = self.provider.get_tracer("test")

    def span(self, name, values):
        return self._tracer.start_as_current_span(name, attributes=values)

    def write(self, path):
        requests = (encode_spans([span]) for span in self._memory.get_finished_spans())
        lines = "".join(
            json.dumps(json_format.MessageToDict(each, use_integers_for_enums=True)) + "\n"
            for each in requests
        )
        path.write_text(ID.sub(lambda found: found[1] + base64.b64decode(found[2]).hex(), lines))
        return path
