import agentstep.agent.v1.Agent.ResumeRunRequest;
import agentstep.agent.v1.Agent.RunAgentRequest;
import agentstep.agent.v1.Agent.RunFlowRequest;
import agentstep.agent.v1.AgentServiceGrpc;
import agentstep.agent.v1.FlowOuterClass.AgentStep;
import agentstep.runs.v1.RunOuterClass.Decision;
import agentstep.runs.v1.RunOuterClass.Run;
import agentstep.runs.v1.RunOuterClass.State;
import agentstep.runs.v1.Runs.GetRunRequest;
import agentstep.runs.v1.Runs.WatchRunRequest;
import agentstep.runs.v1.RunsServiceGrpc;
import com.google.gson.Gson;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.stub.MetadataUtils;
import java.math.BigInteger;
import java.util.Map;

/** Reads an invoice with an agent step, then pays it through a flow that needs an approval. */
public class Client {
  public static void main(String[] args) {
    if (args.length != 2) throw new IllegalArgumentException("usage: Client INVOICE_ID TEXT");
    var key = new Metadata();
    var token = System.getenv().getOrDefault("AGENTSTEP_TOKEN", "");
    if (!token.isEmpty()) key.put(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), "Bearer " + token);
    var server = System.getenv().getOrDefault("AGENTSTEP_SERVER", "127.0.0.1:9090");
    var channel = Grpc.newChannelBuilder(server, InsecureChannelCredentials.create())
        .intercept(MetadataUtils.newAttachHeadersInterceptor(key)).build();
    var agent = AgentServiceGrpc.newBlockingStub(channel);
    var runs = RunsServiceGrpc.newBlockingStub(channel);
    var gson = new Gson();

    var step = AgentStep.newBuilder()
        .setPrompt("What is the total of this invoice?\n{{input.text}}")
        .setOutputSchema("[{\"name\": \"total\", \"type\": \"number\"}]");
    var read = agent.runAgent(RunAgentRequest.newBuilder().setStep(step).setInput(gson.toJson(Map.of("text", args[1]))).build());
    var total = output(read).getAsJsonObject("structured").get("total").getAsBigDecimal();
    System.out.println("total " + total);

    var payment = gson.toJson(Map.of("invoiceId", new BigInteger(args[0]), "total", total.toPlainString()));
    var id = agent.startFlow(RunFlowRequest.newBuilder().setName("pay-invoice").setInput(payment).build()).getId();
    runs.watchRun(WatchRunRequest.newBuilder().setId(id).build()).forEachRemaining(event -> {
      System.out.println("event " + event.getKindCase());
      for (var pending : event.getRunWaiting().getPendingList()) {
        System.out.println("approving " + pending.getMessage());
        agent.resumeRun(ResumeRunRequest.newBuilder()
            .setId(id).setPendingId(pending.getId()).setDecision(Decision.DECISION_APPROVE).build());
      }
    });

    var paid = output(runs.getRun(GetRunRequest.newBuilder().setId(id).build()));
    System.out.println("paid " + paid.get("invoiceId").getAsBigInteger());
    channel.shutdown();
  }

  private static JsonObject output(Run run) {
    // A run that failed is an answer, not a gRPC error.
    if (run.getState() != State.STATE_SUCCEEDED) {
      throw new IllegalStateException(run.getState() + ": " + run.getError().getReason() + " " + run.getError().getMessage());
    }
    // A tree keeps a number's digits. Reading into a Map would make it a double.
    return JsonParser.parseString(run.getOutput()).getAsJsonObject();
  }
}
