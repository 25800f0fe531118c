import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;

/** Passes a word through a temporary file, and then through a port of its own. */
public class Job {
  public static void main(String[] arguments) throws Exception {
    var file = Files.writeString(Files.createTempFile("job", ".txt"), "done");
    try (var server = new ServerSocket(0)) {
      try (var client = new Socket(InetAddress.getLoopbackAddress(), server.getLocalPort())) {
        Files.copy(file, client.getOutputStream());
      }
      server.accept().getInputStream().transferTo(System.out);
    }
  }
}
