import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;

/** A start that is all computation, as the replay of a log is. It then answers every request with its result. */
public class HotLoop {
    static int mix(int hash, int value) {
        return Integer.rotateLeft(hash ^ value, 5) + (value >>> 3);
    }

    public static void main(String[] arguments) throws Exception {
        int[] table = new int[4096];
        int hash = 1;
        for (int turn = 0; turn < 1_200_000_000; turn++) {
            hash = mix(hash, table[turn & 4095] += turn);
        }
        byte[] result = Integer.toString(hash).getBytes();
        HttpServer server = HttpServer.create(new InetSocketAddress(8080), 0);
        server.createContext("/", exchange -> {
            exchange.sendResponseHeaders(200, result.length);
            exchange.getResponseBody().write(result);
            exchange.close();
        });
        server.start();
    }
}
