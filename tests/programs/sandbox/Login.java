/** Prints the page at the URL that it is given, and sends $TOKEN for it. */
public class Login {
  public static void main(String[] arguments) throws Exception {
    var connection = java.net.URI.create(arguments[0]).toURL().openConnection();
    connection.setRequestProperty("Authorization", "Bearer " + System.getenv("TOKEN"));
    connection.getInputStream().transferTo(System.out);
  }
}
