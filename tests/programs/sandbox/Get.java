/** Prints the page at the URL that it is given. */
public class Get {
  public static void main(String[] arguments) throws Exception {
    java.net.URI.create(arguments[0]).toURL().openStream().transferTo(System.out);
  }
}
