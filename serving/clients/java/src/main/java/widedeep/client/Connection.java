package widedeep.client;

import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Message;
import io.grpc.CallOptions;
import io.grpc.ChannelCredentials;
import io.grpc.ClientInterceptor;
import io.grpc.Deadline;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.stub.ClientCalls;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import widedeep.client.internal.Wire;

/** TensorFlow Serving's three calls. */
final class Connection {
  record Signatures(long version, Map<String, Wire.SignatureDef> byName) {}

  private static final Map<String, ?> RETRY_POLICY =
      Map.of(
          "maxAttempts",
          4.0,
          "initialBackoff",
          "0.1s",
          "maxBackoff",
          "1s",
          "backoffMultiplier",
          2.0,
          "retryableStatusCodes",
          List.of("UNAVAILABLE"));
  private static final Map<String, ?> SERVICE_CONFIG =
      Map.of(
          "methodConfig", List.of(Map.of("name", List.of(Map.of()), "retryPolicy", RETRY_POLICY)));

  private final ManagedChannel channel;

  Connection(String target, ChannelCredentials credentials, List<ClientInterceptor> interceptors) {
    channel =
        Grpc.newChannelBuilder(target, credentials)
            .maxInboundMessageSize(Integer.MAX_VALUE)
            .defaultServiceConfig(SERVICE_CONFIG)
            .intercept(interceptors)
            .build();
  }

  Result predict(
      Wire.ModelSpec.Builder model,
      String signature,
      Map<String, Tensor> inputs,
      Deadline deadline) {
    var request = Wire.PredictRequest.newBuilder().setModelSpec(model.setSignatureName(signature));
    inputs.forEach((name, tensor) -> request.putInputs(name, tensor.message));
    var reply =
        call(
            "PredictionService/Predict",
            request.build(),
            Wire.PredictResponse.getDefaultInstance(),
            deadline);
    Map<String, Tensor> outputs = new TreeMap<>();
    reply.getOutputsMap().forEach((name, message) -> outputs.put(name, new Tensor(message)));
    long version = reply.getModelSpec().getVersion().getValue();
    return new Result(version, Collections.unmodifiableMap(outputs), List.of());
  }

  Signatures signatures(Wire.ModelSpec.Builder model, Deadline deadline) {
    var request =
        Wire.GetModelMetadataRequest.newBuilder()
            .setModelSpec(model)
            .addMetadataField("signature_def");
    var reply =
        call(
            "PredictionService/GetModelMetadata",
            request.build(),
            Wire.GetModelMetadataResponse.getDefaultInstance(),
            deadline);
    try {
      var packed = reply.getMetadataOrThrow("signature_def").getValue();
      return new Signatures(
          reply.getModelSpec().getVersion().getValue(),
          Wire.SignatureDefMap.parseFrom(packed).getSignatureDefMap());
    } catch (InvalidProtocolBufferException cause) {
      throw Status.INTERNAL
          .withDescription("Unreadable signatures")
          .withCause(cause)
          .asRuntimeException();
    }
  }

  List<VersionStatus> status(Wire.ModelSpec.Builder model, Deadline deadline) {
    var request = Wire.GetModelStatusRequest.newBuilder().setModelSpec(model);
    var reply =
        call(
            "ModelService/GetModelStatus",
            request.build(),
            Wire.GetModelStatusResponse.getDefaultInstance(),
            deadline);
    return reply.getModelVersionStatusList().stream()
        .map(
            one ->
                new VersionStatus(
                    one.getVersion(), one.getState().name(), one.getStatus().getErrorMessage()))
        .toList();
  }

  void close() {
    channel.shutdown();
  }

  private <Reply extends Message> Reply call(
      String name, Message request, Reply emptyReply, Deadline deadline) {
    var method =
        MethodDescriptor.newBuilder(
                ProtoUtils.marshaller(request.getDefaultInstanceForType()),
                ProtoUtils.marshaller(emptyReply))
            .setType(MethodDescriptor.MethodType.UNARY)
            .setFullMethodName("tensorflow.serving." + name)
            .build();
    try {
      return ClientCalls.blockingUnaryCall(
          channel, method, CallOptions.DEFAULT.withDeadline(deadline), request);
    } catch (StatusRuntimeException failure) {
      if (failure.getStatus().getCode() == Status.Code.UNAVAILABLE) {
        // Else the channel waits up to two minutes before it looks for a restarted server.
        channel.resetConnectBackoff();
      }
      throw failure;
    }
  }
}
